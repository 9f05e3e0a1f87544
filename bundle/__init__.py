"""The contract between the pipeline and the model: the schema of a bundle, its reader and its writer."""
