"""What users keep on disk: how a file is put there safely, and the formats that are read back."""
