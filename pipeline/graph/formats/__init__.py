"""The formats in which users keep graphs. Each is read into a GraphFile."""
