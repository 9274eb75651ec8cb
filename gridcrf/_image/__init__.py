"""Image operations that the tasks share, for pictures and volumes alike."""
