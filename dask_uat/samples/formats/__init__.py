"""The file formats that ``open_samples`` reads. Each imports its library when first used."""
