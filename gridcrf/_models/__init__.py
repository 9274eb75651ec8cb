"""The models: fields of labels, fields of real numbers, and the fully connected field."""
