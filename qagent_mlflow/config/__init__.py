"""The options, and how they are read from a config file and from flags."""
