"""What Word and PowerPoint files have in common: their parts, type, equations and graphics."""
