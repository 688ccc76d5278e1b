"""The Structure Guided Dehazing Network (AAAI 2025). Equation numbers are the paper's."""
