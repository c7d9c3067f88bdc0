"""The gate, which decides from a policy and two runs whether a candidate is safe to ship."""
