#include "formats/pictures/canvas.h"
#include "formats/files.h"

#include <ctype.h>
#include <math.h>
#include <png.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Seven rows of five dots for each letter, from the top left in the highest bit. */
static const char letters[] = "0123456789.-+=ABCDEFGHIJKLMNOPQRSTUVWXYZ/msunpkcfti()leghd";
static const uint64_t glyphs[] = {
    0x3a33ae62e, 0x11842108e, 0x3a213221f, 0x78217043e, 0x08ca97c42, 0x7e1e0862e, 0x3a10f462e,
    0x7c2221108, 0x3a317462e, 0x3a317842e, 0x00000018c, 0x000070000, 0x0084f9080, 0x001f07c00,
    0x3a31fc631, 0x7a31f463e, 0x3e108420f, 0x7a318c63e, 0x7e10f421f, 0x7e10f4210, 0x3e109c62f,
    0x4631fc631, 0x38842108e, 0x04210862e, 0x4654c5251, 0x42108421f, 0x4775ac631, 0x47359c631,
    0x3a318c62e, 0x7a31f4210, 0x3a318d64d, 0x7a31f5251, 0x3e107043e, 0x7c8421084, 0x46318c62e,
    0x46318a944, 0x4631ad771, 0x462a22a31, 0x462a21084, 0x7c222221f, 0x042222210, 0x001aad6b5,
    0x000f8383e, 0x00118c66d, 0x0016cc631, 0x001e8fa10, 0x4212a6292, 0x000e8422e, 0x1928e2108,
    0x211c42126, 0x100c2108e, 0x088842082, 0x208210888, 0x30842108e, 0x000e8fe0e, 0x01f18bc2e,
    0x4216cc631, 0x042d9c62f};

canvas white_canvas(scope *sc, int width, int height) {
    canvas fresh = {width, height, scope_memory(sc, (int64_t)width * height, sizeof(colour))};
    fill_box(&fresh, 0, 0, width, height, WHITE);
    return fresh;
}

void fill_box(canvas *on, int left, int top, int width, int height, colour with) {
    for (int64_t y = max64(top, 0); y < min64(top + height, on->height); y++)
        for (int64_t x = max64(left, 0); x < min64(left + width, on->width); x++)
            on->pixels[y * on->width + x] = with;
}

static uint8_t mix(uint8_t below, uint8_t above, double opacity) {
    return (uint8_t)lround(below + opacity * (above - below));
}

void draw_line(canvas *on, int x0, int y0, int x1, int y1, colour with, double opacity) {
    const int steps = (int)max64(abs(x1 - x0), abs(y1 - y0));
    for (int i = 0; i < steps; i++) {
        const int64_t x = x0 + lround((double)(x1 - x0) * i / steps),
                      y = y0 + lround((double)(y1 - y0) * i / steps);
        if (x < 0 || x >= on->width || y < 0 || y >= on->height)
            continue;
        colour *pixel = &on->pixels[y * on->width + x];
        *pixel =
            (colour){mix(pixel->red, with.red, opacity), mix(pixel->green, with.green, opacity),
                     mix(pixel->blue, with.blue, opacity)};
    }
}

unit_label in_brackets(const char *unit) {
    unit_label label = {""};
    if (*unit)
        snprintf(label.text, sizeof label.text, " (%s)", unit);
    return label;
}

double tick_step(double extent, double most) {
    const double least = extent / fmax(most, 1), decade = pow(10, floor(log10(least)));
    return decade * (least <= decade ? 1 : least <= 2 * decade ? 2 : least <= 5 * decade ? 5 : 10);
}

void draw_text(canvas *on, int x, int top, double anchor, const char *format, ...) {
    char text[80];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);
    x -= (int)(anchor * LETTER_WIDTH * (double)strlen(text));
    const char *unit = strchr(text, '(');
    for (const char *at = text; *at; at++, x += LETTER_WIDTH) {
        const char *letter = unit && at > unit ? strchr(letters, *at) : NULL;
        letter = letter ? letter : strchr(letters, toupper((unsigned char)*at));
        for (int dot = 0; letter && dot < 35; dot++)
            if (glyphs[letter - letters] >> (34 - dot) & 1)
                fill_box(on, x + 1 + dot % 5 * 2, top + dot / 5 * 2, 2, 2, BLACK);
    }
}

colour colour_at(double share) {
    static const double stops[][3] = {
        {50, 10, 95}, {55, 85, 145}, {30, 145, 140}, {100, 200, 95}, {250, 230, 40}};
    const double place = fmin(fmax(share, 0), 1) * (GPUSPK_COUNT(stops) - 1);
    const int below = (int)fmin(place, GPUSPK_COUNT(stops) - 2);
    uint8_t mixed[3];
    for (int i = 0; i < 3; i++)
        mixed[i] =
            (uint8_t)(stops[below][i] + (place - below) * (stops[below + 1][i] - stops[below][i]));
    return (colour){mixed[0], mixed[1], mixed[2]};
}

void save_canvas(scope *sc, canvas picture, const char *path) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)picture.width,
                       .height = (png_uint_32)picture.height,
                       .format = PNG_FORMAT_RGB,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *bytes = scope_memory(sc, (int64_t)size, 1);
    if (!png_image_write_to_memory(&image, bytes, &size, 0, picture.pixels, 0, NULL))
        scope_fail(sc, GPUSPK_ERROR_MEMORY, "%s: %s", path, image.message);
    save_bytes(sc, bytes, (int64_t)size, path);
    scope_free(sc, bytes);
    scope_free(sc, picture.pixels);
}
