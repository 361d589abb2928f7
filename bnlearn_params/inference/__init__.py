"""What a model says about evidence and rows: answers, predictions, samples and scores."""
