"""What the labelling tasks share: predictions, the Potts field, results, scores and colours."""
