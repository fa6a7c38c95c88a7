"""The neural-ODE Q-network of Massaroli et al., "Continuous-Depth Value Networks"."""
