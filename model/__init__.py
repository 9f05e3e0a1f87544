"""The models and their trainers. They read bundles, and never import the pipeline."""
