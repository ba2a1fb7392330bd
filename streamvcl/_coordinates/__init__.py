"""Raw features to the network's inputs, in coordinates that keep their meaning."""
