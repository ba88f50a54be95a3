"""DICOM: elements -> images -> planes -> series -> volumes."""
