"""A whole density pushed through a sampler's steps, in place of particles."""
