"""Primality and Euler's totient, for numbers below 2 ** 63."""

import math

_WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)
"""Together they expose every composite number below 2 ** 64."""


def is_prime(n: int) -> bool:
    """The Miller-Rabin test."""
    if n < 2 or any(n % p == 0 for p in _WITNESSES):
        return n in _WITNESSES
    twos = ((n - 1) & (1 - n)).bit_length() - 1
    odd = (n - 1) >> twos
    return all(
        pow(a, odd, n) == 1 or any(pow(a, odd << k, n) == n - 1 for k in range(twos))
        for a in _WITNESSES
    )


def _divisor(n: int) -> int:
    """A proper divisor of a composite number, by Pollard's rho."""
    divisor = next((p for p in _WITNESSES if n % p == 0), n)
    shift = 0
    while divisor == n:
        slow, fast, divisor, shift = 2, 2, 1, shift + 1
        while divisor == 1:
            slow, fast = (slow * slow + shift) % n, ((fast * fast + shift) ** 2 + shift) % n
            divisor = math.gcd(slow - fast, n)
    return divisor


def prime_factors(n: int) -> set[int]:
    if n == 1 or is_prime(n):
        return {n} - {1}
    divisor = _divisor(n)
    return prime_factors(divisor) | prime_factors(n // divisor)


def totient(n: int) -> int:
    primes = prime_factors(n)
    return n // math.prod(primes) * math.prod(p - 1 for p in primes)
