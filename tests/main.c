/* Runs the suites. Check's own variables apply: CK_RUN_SUITE=network picks one, and CK_FORK=no
 * keeps all in one process, which is much faster on a GPU. */
#include "support/support.h"

#include <sys/mman.h>

static bool is_among(const char *name, const char *names) {
    char word[64];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(names, word);
}

/* The tag `kernels` marks suites that are worth running for each instruction set and size of GPU.
 * The tag `accuracy` marks slow ones that score jobs, whose code other suites also run. */
static void add_suite(SRunner *runner, const char *name, void (*add_tests)(TCase *)) {
    Suite *suite = suite_create(name);
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_set_timeout(tests, 300);
    if (is_among(name, " beds bending systematic cli_false_spikes disturbances "))
        tcase_set_tags(tests, "accuracy");
    else if (!is_among(name, " context destroy host io faults streams sorter inversion surveys ") &&
             strncmp(name, "cli", 3) != 0)
        tcase_set_tags(tests, "kernels");
    add_tests(tests);
    suite_add_tcase(suite, tests);
    srunner_add_suite(runner, suite);
}

int main(void) {
    skipped_tests = mmap(NULL, sizeof *skipped_tests, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    char *data = getenv("GPUSPK_TEST_DATA") ? realpath(getenv("GPUSPK_TEST_DATA"), NULL) : NULL;
    if (data)
        setenv("GPUSPK_TEST_DATA", data, 1);
    free(data);
    SRunner *runner = srunner_create(NULL);
#define ADD_SUITE(name) add_suite(runner, #name, add_##name##_tests);
    EACH_SUITE(ADD_SUITE)
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner), run = srunner_ntests_run(runner);
    printf("%d passed, %d failed, %d skipped\n", run - failed - *skipped_tests, failed,
           *skipped_tests);
    srunner_free(runner);
    return failed > 0 || run == 0;
}
