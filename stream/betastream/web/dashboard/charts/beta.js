// The Beta distribution, as far as the charts need it.

const STIRLING_FROM = 12;
const MOST_TERMS = 200_000;

// What log Γ(x) has beyond (x - 1/2) log x - x + log √(2π).
function stirlingRest(x) {
  if (x < STIRLING_FROM) return stirlingRest(x + 1) + (x + 0.5) * Math.log1p(1 / x) - 1;
  return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x;
}

// x^a (1-x)^b / B(a, b). It is taken relative to the mean, so that shapes in the billions do not cancel.
function kernel(a, b, x) {
  const n = a + b;
  const offset = x * n - a;
  const logRatio = (rate, shape, excess) =>
    excess > -shape / 2 ? Math.log1p(excess / shape) : Math.log((rate * n) / shape);
  const exponent = a * logRatio(x, a, offset) + b * logRatio(1 - x, b, -offset);
  const rest = stirlingRest(n) - stirlingRest(a) - stirlingRest(b);
  return Math.sqrt((a * b) / (2 * Math.PI * n)) * Math.exp(exponent + rest);
}

// The continued fraction of DLMF 8.17.22, by Lentz's method. It converges for x below the mean.
function fraction(a, b, x) {
  let [value, c, d] = [1, 1, 0];
  for (let term = 1; term < MOST_TERMS; term++) {
    const m = term >> 1;
    const top = term % 2 ? -(a + m) * (a + b + m) : m * (b - m);
    const coefficient = (top * x) / ((a + term - 1) * (a + term));
    d = 1 / (1 + coefficient * d || 1e-300);
    c = 1 + coefficient / c || 1e-300;
    value *= c * d;
    if (Math.abs(c * d - 1) < 1e-14) break;
  }
  return 1 / value;
}

export function density({ alpha, beta }, x) {
  return kernel(alpha, beta, x) / (x * (1 - x));
}

export function cdf({ alpha, beta }, x) {
  if (x <= 0 || x >= 1) return x <= 0 ? 0 : 1;
  const k = kernel(alpha, beta, x);
  if (x < (alpha + 1) / (alpha + beta + 2)) return (k * fraction(alpha, beta, x)) / alpha;
  return 1 - (k * fraction(beta, alpha, 1 - x)) / beta;
}
