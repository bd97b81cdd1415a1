/* part: linear */
static void linear(const float *x, int inputs, const float *weight, const float *bias, float *y,
                   int outputs)
{
    int i, j;
    for (j = 0; j < outputs; j++) y[j] = bias[j];
    for (i = 0; i < inputs; i++)
        for (j = 0; j < outputs; j++) y[j] += x[i] * *weight++;
}

/* part: layer_norm */
static float inverse_root(float x)
{
    float scale = 1.0f, y = 0.7f;
    int i;
    for (i = 0; i < 80 && x > 4.0f; i++) x *= 0.25f, scale *= 0.5f;
    for (i = 0; i < 80 && x < 1.0f; i++) x *= 4.0f, scale *= 2.0f;
    for (i = 0; i < 6; i++) y *= 1.5f - 0.5f * x * y * y; /* Newton's method */
    return y * scale;
}

static void layer_norm(const float *x, int size, const float *gain, const float *shift,
                       float epsilon, float *y)
{
    float mean = 0.0f, squares = 0.0f, scale;
    int i;
    for (i = 0; i < size; i++) mean += x[i];
    mean /= (float)size;
    for (i = 0; i < size; i++) squares += (x[i] - mean) * (x[i] - mean);
    scale = inverse_root(squares / (float)size + epsilon);
    for (i = 0; i < size; i++) y[i] = (x[i] - mean) * scale * gain[i] + shift[i];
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

/* part: largest */
static int largest(const float *x, int size)
{
    int i, best = 0;
    for (i = 1; i < size; i++)
        if (x[i] > x[best]) best = i;
    return best;
}
