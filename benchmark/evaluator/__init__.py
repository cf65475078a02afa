"""The one evaluator: metrics, kinds of explanation, scorers, and the statistics behind every interval and test."""
