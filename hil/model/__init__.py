"""Turns a PyTorch module into a graph, a memory plan and C. It knows no board."""
