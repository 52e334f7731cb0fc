/* libFuzzer's entry for every parser. GPUSPK_FUZZ names one, and files go to the current folder. */
#include "base/words.h"

#include <gpuspk/formats.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* An input, as a file and as a text. */
typedef struct {
    gpuspk_context *ctx;
    const char *path, *text;
} input;

static void require(bool holds) {
    if (!holds)
        abort();
}

static void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static gpuspk_tensor *zeros(input in, gpuspk_dtype dtype, int ndim, const int64_t *shape) {
    gpuspk_tensor *tensor;
    require(gpuspk_tensor_create(in.ctx, dtype, ndim, shape, &tensor) == GPUSPK_OK);
    return tensor;
}

static void parse_matrix(input in) {
    gpuspk_tensor *dense = NULL;
    gpuspk_sparse *sparse = NULL;
    (void)gpuspk_matrix_load(in.ctx, in.path, NULL, &dense, &sparse, NULL);
    gpuspk_tensor_destroy(dense);
    gpuspk_sparse_destroy(sparse);
}

static void parse_npy(input in) {
    gpuspk_tensor *tensor;
    if (gpuspk_tensor_load(in.ctx, in.path, NULL, &tensor) == GPUSPK_OK)
        gpuspk_tensor_destroy(tensor);
    const gpuspk_recording_options options = {sizeof options, .rate = 1, .sample_type = -1};
    const gpuspk_recording *r = NULL;
    if (gpuspk_recording_open(in.ctx, in.path, &options, &r) == GPUSPK_OK && !r->tensor &&
        r->samples > 0) {
        void *samples = calloc((size_t)(r->samples * r->channels), sizeof(double));
        require(samples);
        (void)r->read(r->read_user, 0, r->samples, samples);
        free(samples);
    }
    gpuspk_recording_close(r);
}

static void parse_row_list(input in) {
    gpuspk_tensor *rows = NULL;
    (void)gpuspk_categories_load(in.ctx, in.path, &rows);
    gpuspk_tensor_destroy(rows);
}

static void load_survey(input in, const char *picks, const gpuspk_survey_options *options) {
    gpuspk_survey *survey;
    if (gpuspk_survey_load(in.ctx, picks, options, &survey) == GPUSPK_OK)
        gpuspk_survey_destroy(survey);
}

static void parse_picks(input in) {
    gpuspk_survey_options options = GPUSPK_SURVEY_OPTIONS_INIT;
    load_survey(in, in.path, &options);
    options.emitters = options.receivers = options.mask = options.errors = in.path;
    load_survey(in, in.path, &options);
}

static void parse_description(input in) {
    static const char ray[] = "sx [m],sy,rx,ry\n0,0,1,1\n";
    gpuspk_survey_options options = GPUSPK_SURVEY_OPTIONS_INIT;
    options.rays = "input.rays";
    write_file(options.rays, ray, sizeof ray - 1);
    options.grid = in.path;
    load_survey(in, NULL, &options);
}

static void parse_layer(input in) {
    const gpuspk_matrix_options options = {sizeof options, GPUSPK_F32, GPUSPK_AS_SPARSE, 3,
                                           .expects_triplets = true};
    gpuspk_sparse *layer = NULL;
    (void)gpuspk_matrix_load(in.ctx, in.path, &options, NULL, &layer, NULL);
    gpuspk_sparse_destroy(layer);
}

static void parse_model(input in) {
    gpuspk_model_options options = GPUSPK_MODEL_OPTIONS_INIT;
    gpuspk_model_report report = GPUSPK_MODEL_REPORT_INIT;
    gpuspk_network *network = NULL;
    options.layout = "out-in";
    options.activation = "gelu";
    options.last_activation = "none";
    options.batch_norm = "after";
    (void)gpuspk_model_load(in.ctx, in.path, &options, &network, &report);
    gpuspk_model_report_release(&report);
    gpuspk_network_destroy(network);
}

static void look_at_stream(void *sum, const gpuspk_stream_report *stream) {
    *(double *)sum += (double)strlen(stream->name);
    for (int64_t i = 0; stream->positions && i < 2 * stream->neural_channels; i++)
        *(double *)sum += stream->positions[i];
}

static void parse_header(input in) {
    (void)gpuspk_list_streams(in.path, look_at_stream, &(double){0});
}

static int cancel(void *user, int64_t done, int64_t total) {
    (void)user, (void)done, (void)total;
    return 1;
}

/* The input is a sorter's params.py, and also the flat file that it describes. The job is cancelled
 * once it has read them. */
static void parse_params(input in) {
    if (mkdir("sorter", 0777) == 0) {
        gpuspk_tensor *templates = zeros(in, GPUSPK_F32, 3, (int64_t[]){1, 1, 1});
        require(gpuspk_tensor_save(templates, "sorter/templates.npy", NULL) == GPUSPK_OK &&
                symlink("../input.py", "sorter/params.py") == 0);
        gpuspk_tensor_destroy(templates);
    }
    const gpuspk_match_paths paths = {sizeof paths, in.path, .templates = "sorter"};
    gpuspk_match_options options = GPUSPK_MATCH_OPTIONS_INIT;
    options.progress = cancel;
    (void)gpuspk_match_files(in.ctx, &paths, NULL, &options, NULL);
}

static int cancel_stage(void *user, const char *stage, int64_t done, int64_t total) {
    (void)stage;
    return cancel(user, done, total);
}

/* The job is cancelled once it has opened its files. */
static void open_for_sort(input in, const char *recording, const char *probe, int64_t channels) {
    const gpuspk_sort_paths paths = {sizeof paths, &recording, 1, probe, .output = NULL};
    const gpuspk_recording_options layout = {sizeof layout, NULL, channels, .sample_type = -1,
                                             .rate = 30000};
    gpuspk_sort_options options = GPUSPK_SORT_OPTIONS_INIT;
    options.progress = cancel_stage;
    (void)gpuspk_sort_files(in.ctx, &paths, &layout, &options, NULL);
}

static void parse_probe(input in) {
    write_file("samples.dat", "01234567", 8);
    open_for_sort(in, "samples.dat", in.path, 4);
}

/* The input is the index of a compressed file, which holds eight zeros. */
static void parse_index(input in) {
    const gpuspk_recording *r = NULL;
    int16_t samples[1 << 13];
    write_file("input.cbin", "\x78\x9c\x63\x60\x80\x00\x00\x00\x08\x00\x01", 11);
    if (gpuspk_recording_open(in.ctx, "input.cbin", NULL, &r) == GPUSPK_OK)
        (void)r->read(r->read_user, 0, r->samples, samples);
    gpuspk_recording_close(r);
}

/* The input is the settings.xml of an Open Ephys node. */
static void parse_settings(input in) {
    static const char structure[] =
        "{\"continuous\":[{\"folder_name\":\"a.ProbeA/\",\"sample_rate\":30000,"
        "\"num_channels\":1,\"channels\":[{\"channel_name\":\"CH0\"}]}]}";
    if (mkdir("experiment1", 0777) == 0) {
        require(mkdir("experiment1/r", 0777) == 0 && mkdir("experiment1/r/continuous", 0777) == 0 &&
                mkdir("experiment1/r/continuous/a.ProbeA", 0777) == 0 &&
                symlink(in.path, "settings.xml") == 0);
        write_file("experiment1/r/structure.oebin", structure, sizeof structure - 1);
        write_file("experiment1/r/continuous/a.ProbeA/continuous.dat", "01", 2);
    }
    open_for_sort(in, "experiment1", NULL, 0);
}

/* Reaches the code for integers and for sparse operands. */
static void evaluate_anew(input in, gpuspk_expr *expr, gpuspk_expr_report about,
                          const gpuspk_tensor *square) {
    static const int64_t extremes[] = {INT64_MIN, -1, INT64_MAX};
    gpuspk_tensor *whole = zeros(in, GPUSPK_I64, 1, (int64_t[]){3}), *dense = NULL;
    gpuspk_sparse *empty, *sparse = NULL;
    require(gpuspk_tensor_write(whole, GPUSPK_HOST, extremes, sizeof extremes) == GPUSPK_OK &&
            gpuspk_sparse_from_dense(square, &empty) == GPUSPK_OK);
    gpuspk_value values[GPUSPK_EXPR_MAX_NAMES + 1];
    for (int64_t i = 0; i < about.name_count; i++)
        values[i] = (gpuspk_value){
            about.names[i], i % 3 == 1 ? whole : NULL, i % 3 ? NULL : empty, 0, 2, 1};
    (void)gpuspk_expr_evaluate(expr, values, about.name_count, GPUSPK_DTYPE_AUTO, &dense, &sparse);
    gpuspk_tensor_destroy(dense);
    gpuspk_sparse_destroy(sparse);
    gpuspk_sparse_destroy(empty);
    gpuspk_tensor_destroy(whole);
}

static void parse_expression(input in) {
    gpuspk_expr *expr;
    if (gpuspk_expr_create(in.ctx, in.text, &expr) != GPUSPK_OK)
        return;
    gpuspk_expr_report about = GPUSPK_EXPR_REPORT_INIT;
    gpuspk_binding bindings[GPUSPK_EXPR_MAX_NAMES + 1];
    require(gpuspk_expr_info(expr, &about) == GPUSPK_OK);
    gpuspk_tensor *square = zeros(in, GPUSPK_F32, 2, (int64_t[]){3, 3});
    for (int64_t i = 0; i < about.name_count; i++)
        bindings[i] = (gpuspk_binding){about.names[i], i % 3 == 2 ? NULL : square, 2};
    (void)gpuspk_expr_run(expr, bindings, about.name_count);
    evaluate_anew(in, expr, about, square);
    gpuspk_tensor_destroy(square);
    gpuspk_expr_destroy(expr);
}

static const struct {
    const char *target, *extension;
    void (*parse)(input in);
} parsers[] = {{"npy", "npy", parse_npy},
               {"mtx", "mtx", parse_matrix},
               {"tables", "tsv", parse_matrix},
               {"tables", "csv", parse_matrix},
               {"tables", "tsv", parse_layer},
               {"models", "txt", parse_row_list},
               {"picks", "csv", parse_picks},
               {"picks", "sgt", parse_picks},
               {"picks", "eas", parse_picks},
               {"picks", "json", parse_description},
               {"models", "safetensors", parse_model},
               {"models", "npz", parse_model},
               {"models", "npz", parse_matrix},
               {"expressions", "txt", parse_expression},
               {"headers", "meta", parse_header},
               {"headers", "oebin", parse_header},
               {"headers", "json", parse_probe},
               {"headers", "ch", parse_index},
               {"headers", "xml", parse_settings},
               {"headers", "py", parse_params}};

static void try_parser(int number, const uint8_t *bytes, size_t size) {
    const gpuspk_context_options options = {
        sizeof options, GPUSPK_BACKEND_OMP, -1, 1, 4 << 20, NULL};
    char path[32], *text = strndup((const char *)bytes, size);
    input in = {.path = path, .text = text};
    require(text && gpuspk_context_create(&options, &in.ctx) == GPUSPK_OK);
    snprintf(path, sizeof path, "input.%s", parsers[number].extension);
    write_file(path, bytes, size);
    parsers[number].parse(in);
    gpuspk_context_destroy(in.ctx);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *target = getenv("GPUSPK_FUZZ");
    for (int i = 0; i < GPUSPK_COUNT(parsers); i++)
        if (!target || strcmp(target, parsers[i].target) == 0)
            try_parser(i, bytes, size);
    return 0;
}
