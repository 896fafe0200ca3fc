"""The descriptors of the Image Biomarker Standardisation Initiative (IBSI), besides GLCM."""
