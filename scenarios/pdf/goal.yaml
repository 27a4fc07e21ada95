# The lease is made up. The answer is on page 3, which its source list should name.
goal: How much notice must the tenant give to end the lease early?
inputs: [lease.pdf]
checks:
  - matches: '\[\d\]'
