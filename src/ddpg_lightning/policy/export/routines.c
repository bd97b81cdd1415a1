/* part: has_nan_or_inf */
/* Whether a number's exponent is all ones. It reads bytes, since fast-math removes comparisons. */
static int has_nan_or_inf(const volatile void *numbers, int count, const void *one_and_two,
                          unsigned size)
{
    const volatile unsigned char *x = (const volatile unsigned char *)numbers;
    const unsigned char *one = (const unsigned char *)one_and_two, *two = one + size;
    for (; count > 0; count--, x += size) {
        unsigned i, clear = 0;
        for (i = 0; i < size; i++) clear |= (one[i] | two[i]) & ~(unsigned)x[i];
        if (!clear) return 1;
    }
    return 0;
}

/* part: linear */
static void linear(const float *x, int inputs, const float *weight, const float *bias, float *y,
                   int outputs)
{
    int i, j;
    for (j = 0; j < outputs; j++) y[j] = bias[j];
    for (i = 0; i < inputs; i++)
        for (j = 0; j < outputs; j++) y[j] += x[i] * *weight++;
}

/* part: convolution */
static void convolution(const float *x, int inputs, const float *weight, const float *bias,
                        const long *places, float *y, int outputs, int patches)
{
    int i, j;
    for (; patches > 0; patches--, y += outputs) {
        const float *next = weight;
        for (j = 0; j < outputs; j++) y[j] = bias[j];
        for (i = 0; i < inputs; i++, places++)
            for (j = 0; j < outputs; j++) y[j] += x[*places] * *next++;
    }
}

/* part: cell_mean */
/* Pixel `at` of the reduced image. `sizes` are its channels after the sides, its width and its
 * height, and then the width and the height of the full one. */
static float cell_mean(const unsigned char *image, const long *sizes, long at)
{
    long inner = sizes[0], cell = at / inner, x, y, sum = 0;
    long column = cell % sizes[1], row = cell / sizes[1] % sizes[2];
    long left = column * sizes[3] / sizes[1], right = (column + 1) * sizes[3] / sizes[1];
    long top = row * sizes[4] / sizes[2], bottom = (row + 1) * sizes[4] / sizes[2];
    long area = (right - left) * (bottom - top);
    image += cell / sizes[1] / sizes[2] * sizes[3] * sizes[4] * inner + at % inner;
    for (y = top; y < bottom; y++)
        for (x = left; x < right; x++) sum += image[(y * sizes[3] + x) * inner];
    return (float)((sum + area / 2) / area);
}

/* part: inverse_root */
static float inverse_root(float x)
{
    float scale = 1.0f, y = 0.7f;
    int i;
    for (i = 0; i < 80 && x > 4.0f; i++) x *= 0.25f, scale *= 0.5f;
    for (i = 0; i < 80 && x < 1.0f; i++) x *= 4.0f, scale *= 2.0f;
    for (i = 0; i < 6; i++) y *= 1.5f - 0.5f * x * y * y; /* Newton's method */
    return y * scale;
}

/* part: layer_norm */
static void layer_norm(const float *x, int size, const float *gain, const float *shift,
                       const float *epsilon, float *y)
{
    float mean = 0.0f, squares = 0.0f, scale;
    int i;
    for (i = 0; i < size; i++) mean += x[i];
    mean /= (float)size;
    for (i = 0; i < size; i++) squares += (x[i] - mean) * (x[i] - mean);
    scale = inverse_root(squares / (float)size + *epsilon);
    for (i = 0; i < size; i++) y[i] = (x[i] - mean) * scale * gain[i] + shift[i];
}

/* part: rms_norm */
static void rms_norm(const float *x, int size, const float *gain, const float *epsilon, float *y)
{
    float squares = 0.0f, scale;
    int i;
    for (i = 0; i < size; i++) squares += x[i] * x[i];
    scale = inverse_root(squares / (float)size + *epsilon);
    for (i = 0; i < size; i++) y[i] = x[i] * scale * gain[i];
}

/* part: relu */
static float relu(float x)
{
    return x < 0.0f ? 0.0f : x;
}

/* part: hardswish */
static float hardswish(float x)
{
    return x <= -3.0f ? 0.0f : x >= 3.0f ? x : x * (x + 3.0f) / 6.0f;
}

/* part: squash */
/* tanh: a Pade approximant at x / 16, and then the doubling formula four times. */
static float squash(float x)
{
    float y = x / 16.0f, s = y * y;
    int i;
    if (x > 9.0f) return 1.0f;
    if (x < -9.0f) return -1.0f;
    y *= (945.0f + s * (105.0f + s)) / (945.0f + s * (420.0f + 15.0f * s));
    for (i = 0; i < 4; i++) y = 2.0f * y / (1.0f + y * y);
    return y;
}

/* part: decay */
/* exp(-|x|): halves for the multiples of ln 2, and Taylor's series for the rest. */
static float decay(float x)
{
    float y = 1.0f;
    int i, halvings;
    x = x < 0.0f ? -x : x;
    if (x > 40.0f) return 0.0f;
    halvings = (int)(x * 1.442695f + 0.5f);
    x = (float)halvings * 0.6931472f - x;
    for (i = 7; i > 0; i--) y = 1.0f + y * x / (float)i;
    for (i = 0; i < halvings; i++) y *= 0.5f;
    return y;
}

/* part: leaky_relu */
static float leaky_relu(float x, float slope)
{
    return x < 0.0f ? slope * x : x;
}

/* part: elu */
static float elu(float x, float alpha)
{
    return x < 0.0f ? alpha * (decay(x) - 1.0f) : x;
}

/* part: sigmoid */
static float sigmoid(float x)
{
    float e = decay(x);
    return (x < 0.0f ? e : 1.0f) / (1.0f + e);
}

/* part: silu */
static float silu(float x)
{
    return x * sigmoid(x);
}

/* part: gelu */
/* The normal tail is from Abramowitz and Stegun's formula 7.1.26. */
static float gelu(float x)
{
    float size = x < 0.0f ? -x : x, t = 1.0f / (1.0f + 0.2316419f * size), tail;
    if (size > 9.0f) return relu(x);
    tail = 0.2548296f + t * (-0.2844967f + t * (1.4214137f + t * (-1.453152f + t * 1.0614054f)));
    tail *= 0.5f * t * decay(0.5f * x * x);
    return x * (x < 0.0f ? tail : 1.0f - tail);
}

/* part: gelu_tanh */
static float gelu_tanh(float x)
{
    if (x < -9.0f || x > 9.0f) return relu(x);
    return x * sigmoid(x * (1.5957691f + 0.07135482f * x * x));
}

/* part: softplus */
/* log(1 + e) is 2 atanh(e / (2 + e)), taken by its series. */
static float softplus(float x, float beta)
{
    float e = decay(beta * x), t = e / (2.0f + e), sum = 0.0f;
    int i;
    for (i = 13; i > 0; i -= 2) sum = sum * t * t + 1.0f / (float)i;
    return (beta * x < 0.0f ? 0.0f : x) + 2.0f * t * sum / beta;
}

/* part: mish */
static float mish(float x)
{
    return x * squash(softplus(x, 1.0f));
}

/* part: largest */
static int largest(const float *x, int size)
{
    int i, best = 0;
    for (i = 1; i < size; i++)
        if (x[i] > x[best]) best = i;
    return best;
}
