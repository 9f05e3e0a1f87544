"""Downloads, and the text and table readers that all file formats share."""
