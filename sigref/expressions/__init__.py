"""Expression graphs, with their parser, derivatives and interval evaluation."""
