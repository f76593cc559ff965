"""Models of joint densities: invertible transforms of Student mixtures."""
