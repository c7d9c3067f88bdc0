"""The answer that every output leads with: what may ship, why the rest may not, and what to do next."""
