#include "cli/formats/perceptron.h"
#include "cli/formats/folder.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

enum { WEIGHT, ORIGINAL, MASK, BIAS, ROLES };
static const char *const role_names[ROLES] = {"weight", "weight_orig", "weight_mask", "bias"};

typedef struct {
    const named_matrix *entry;
    const char *layer;
    int role;
} part;

/* Matrix Market has no vectors, so there a row or column with a name like b1 must do. */
static bool seems_a_bias(const char *name, gpuspk_tensor_report about) {
    return about.ndim == 1 || strcasestr(name, "bias") ||
           (tolower((unsigned char)name[0]) == 'b' && !isalpha((unsigned char)name[1]) &&
            (about.shape[0] == 1 || about.shape[1] == 1));
}

/* In a folder a bare name will do: a matrix is then a weight, and a vector the bias that has the
 * same numbers. */
static part classify(cli *c, const char *path, const named_matrix *entry) {
    const gpuspk_tensor_report about = matrix_info(c, entry->value);
    const char *dot = strrchr(entry->name, '.'), *suffix = dot ? dot + 1 : entry->name;
    part p = {entry, cli_text(c, "%.*s", dot ? (int)(dot - entry->name) : 0, entry->name), 0};
    while (p.role < ROLES && strcasecmp(suffix, role_names[p.role]) != 0)
        p.role++;
    if (p.role == ROLES && !dot && is_folder(path))
        p = (part){entry, entry->name, seems_a_bias(entry->name, about) ? BIAS : WEIGHT};
    if (p.role == ROLES)
        cli_fail(c, "%s: %s is no weight or bias of a linear layer", path, entry->name);
    if (p.role != BIAS && about.ndim != 2)
        cli_fail(c, "%s: %s has shape %s, as in a %s; only linear layers can run", path,
                 entry->name, shape_in_words(about).text,
                 about.ndim > 2 ? "convolution" : "batch or layer norm");
    return p;
}

static int compare_numbers(const char *a, const char *b) {
    for (char *after_a, *after_b;; a = after_a, b = after_b) {
        a += strcspn(a, DIGITS);
        b += strcspn(b, DIGITS);
        if (!*a || !*b)
            return !*b - !*a;
        const long long x = strtoll(a, &after_a, 10), y = strtoll(b, &after_b, 10);
        if (x != y)
            return x < y ? -1 : 1;
    }
}

static int in_order(const void *left, const void *right) {
    const part *a = left, *b = right;
    const int by_numbers = compare_numbers(a->layer, b->layer);
    return by_numbers ? by_numbers : a->role - b->role;
}

/* Sorts the parts with the same numbers by role, and returns how many they are. */
static int64_t gather_layer(cli *c, const char *path, const part *first, int64_t left,
                            const named_matrix *roles[ROLES]) {
    int64_t count = 0;
    for (const part *p = first; count < left && compare_numbers(first->layer, p->layer) == 0;
         p++, count++) {
        if (roles[p->role] || (p->layer != p->entry->name && strcmp(p->layer, first->layer) != 0))
            cli_fail(c, "%s: the numbers in the names do not order %s and %s", path,
                     first->entry->name, p->entry->name);
        roles[p->role] = p->entry;
    }
    if (count < left && !strpbrk(first->layer, DIGITS))
        cli_fail(c, "%s: %s has no number in its name, which would give its place", path,
                 first->entry->name);
    if (roles[WEIGHT] && (roles[ORIGINAL] || roles[MASK]))
        cli_fail(c, "%s: %s stands beside %s", path, first[1].entry->name, first->entry->name);
    if (!roles[WEIGHT] && !(roles[ORIGINAL] && roles[MASK]))
        cli_fail(c, "%s: %s has no %s beside it", path, first->entry->name,
                 role_names[roles[ORIGINAL] ? MASK
                            : roles[MASK]   ? ORIGINAL
                                            : WEIGHT]);
    return count;
}

static gpuspk_sparse *transpose_of(cli *c, const gpuspk_sparse *stored, bool out_in) {
    gpuspk_sparse *weights = NULL;
    if (out_in)
        cli_check(c, gpuspk_sparse_transpose(stored, &weights));
    return weights;
}

/* Inputs x outputs, without zeros. NULL if the entry is that already. */
static gpuspk_sparse *weights_of(cli *c, const char *path, const named_matrix *const roles[ROLES],
                                 bool out_in) {
    if (roles[WEIGHT] && roles[WEIGHT]->value.sparse)
        return transpose_of(c, roles[WEIGHT]->value.sparse, out_in);
    gpuspk_tensor *dense = as_dense(c, roles[roles[WEIGHT] ? WEIGHT : ORIGINAL]->value), *by_input;
    gpuspk_sparse *weights;
    if (roles[MASK]) {
        gpuspk_tensor *mask = as_dense(c, roles[MASK]->value);
        const shape_words ours = shape_in_words(tensor_info(c, mask)),
                          theirs = shape_in_words(tensor_info(c, dense));
        if (strcmp(ours.text, theirs.text) != 0)
            cli_fail(c, "%s: %s is %s, but %s is %s", path, roles[MASK]->name, ours.text,
                     roles[ORIGINAL]->name, theirs.text);
        cli_check(c, gpuspk_assign(GPUSPK_MULTIPLY, mask, dense));
        gpuspk_tensor_destroy(mask);
    }
    cli_check(c, gpuspk_tensor_transpose(dense, 0, out_in, &by_input));
    cli_check_on(c, path, gpuspk_sparse_from_dense(by_input, &weights));
    gpuspk_tensor_destroy(by_input);
    gpuspk_tensor_destroy(dense);
    return weights;
}

static void add_layer(cli *c, const char *path, perceptron *model,
                      const named_matrix *const roles[ROLES], bool out_in, bool last) {
    const named_matrix *entry = roles[roles[WEIGHT] ? WEIGHT : ORIGINAL];
    const int64_t inputs = matrix_info(c, entry->value).shape[out_in];
    gpuspk_network_report so_far = GPUSPK_NETWORK_REPORT_INIT;
    cli_check(c, gpuspk_network_info(model->network, &so_far));
    if (model->count > 0 && inputs != so_far.outputs)
        cli_fail(c, "%s: %s takes %" PRId64 " inputs, but %s before it gives %" PRId64, path,
                 entry->name, inputs, model->names[model->count - 1], so_far.outputs);
    gpuspk_sparse *weights = weights_of(c, path, roles, out_in);
    gpuspk_tensor *bias = roles[BIAS] ? as_dense(c, roles[BIAS]->value) : NULL;
    gpuspk_layer_options options = GPUSPK_LAYER_OPTIONS_INIT;
    options.activation = last ? GPUSPK_ACTIVATION_NONE : GPUSPK_ACTIVATION_RELU;
    cli_check_on(c, cli_text(c, "%s: %s", path, entry->name),
                 gpuspk_network_add_layer(model->network, weights ? weights : entry->value.sparse,
                                          bias, &options));
    model->names[model->count++] = entry->name;
    gpuspk_tensor_destroy(bias);
    gpuspk_sparse_destroy(weights);
}

/* Each of PyTorch's modules numbers its children from 0. */
static void check_modules(cli *c, const char *path, const perceptron *model) {
    for (int64_t i = 1; i < model->count; i++) {
        const char *before = model->names[i - 1], *name = model->names[i];
        const size_t length = strcspn(name, DIGITS);
        if (length > 0 && name[length - 1] == '.' && strncmp(before, name, length) != 0) {
            cli_warn(
                c, "%s: %s runs after %s for its number, but is of another module; check the order",
                path, name, before);
            return;
        }
    }
}

perceptron make_perceptron(cli *c, const char *path, state_dict dict, bool out_in,
                           const gpuspk_network_options *options) {
    if (dict.count == 0)
        cli_fail(c, "%s holds no weights", path);
    part *parts = cli_memory(c, dict.count, sizeof *parts);
    for (int64_t i = 0; i < dict.count; i++)
        parts[i] = classify(c, path, &dict.entries[i]);
    qsort(parts, (size_t)dict.count, sizeof *parts, in_order);
    perceptron model = {0, cli_memory(c, dict.count, sizeof *model.names), NULL};
    cli_check(c, gpuspk_network_create(c->ctx, options, &model.network));
    for (int64_t done = 0; done < dict.count;) {
        const named_matrix *roles[ROLES] = {0};
        done += gather_layer(c, path, parts + done, dict.count - done, roles);
        add_layer(c, path, &model, roles, out_in, done == dict.count);
    }
    check_modules(c, path, &model);
    for (int64_t i = 0; i < dict.count; i++)
        destroy_matrix(dict.entries[i].value);
    return model;
}
