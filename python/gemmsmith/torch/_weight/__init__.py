"""The quantised weight as a tensor: its storage, its operators and its shards."""
