"""Training components that the reader and the KGQA model share."""
