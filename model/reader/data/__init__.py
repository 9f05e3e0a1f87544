"""From shards to batches: windows of tokens with their feature arrays."""
