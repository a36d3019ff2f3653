"""The rules of A. R. Barakbah and K. Arai, each as its step and nothing else.

Equation numbers are those of "Pursuit Reinforcement Competitive Learning: an approach for on-line
clustering", ICTS 2006.
"""
