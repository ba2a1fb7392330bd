"""The perceptron, users' modules and likelihoods. Nothing here knows of posteriors."""
