"""Entity linking: parses text, and finds the concepts that it mentions."""
