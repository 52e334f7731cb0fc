#include "support/network.h"
#include "support/picks.h"

/* BLAS's bits may depend on the thread count, so all runs have the same. */
#define ALONE "OMP_NUM_THREADS=1 gpuspk "
#define TEAM                                                                                       \
    "OMP_NUM_THREADS=1 mpirun --allow-run-as-root --oversubscribe --mca btl self,vader --mca pml " \
    "ob1 -n %d gpuspk-mpi "
#define MATCH "match " CORTEX "/continuous.dat --templates " CORTEX " --batch 22000 "
#define CORTEX "$GPUSPK_TEST_DATA/spikes/cortex16"
#define NEED_MPI()                                                                                 \
    if (run_program("command -v gpuspk-mpi && mpirun --version | grep Open").status != 0)          \
    SKIP("there is no gpuspk-mpi, or no Open MPI to start it")

static void expect_near(const char *path, const char *expected_path, double tolerance) {
    gpuspk_tensor *ours, *theirs;
    OK(gpuspk_tensor_load(ctx, path, NULL, &ours));
    OK(gpuspk_tensor_load(ctx, expected_path, NULL, &theirs));
    const long double *a = values_of(own_tensor(ours)), *b = values_of(own_tensor(theirs));
    ck_assert_int_eq(info_of(ours).elements, info_of(theirs).elements);
    for (int64_t i = info_of(ours).elements - 1; i >= 0; i--)
        EXPECT(fabsl(a[i] - b[i]) <= tolerance, "%s has %Lg, not %Lg", path, a[i], b[i]);
}

START_TEST(dnn_gives_the_files_of_one_process) {
    NEED_MPI();
    EXPECT_RUN(0, "", "mkdir layers");
    for (int i = 0; i < 4; i++) {
        host_csr generated = i ? radix_layer(1024, i - 1, 1) : pen_drawings(101, 32, 1);
        gpuspk_sparse *sparse;
        char path[32] = "in.mtx";
        OK(upload_csr(ctx, &generated, &sparse));
        if (i)
            snprintf(path, sizeof path, "layers/%d.mtx", i);
        OK(gpuspk_sparse_save(own_sparse(sparse), path, NULL));
        free_csr(&generated);
    }
    EXPECT_RUN(0, "", ALONE "dnn layers in.mtx --activations a.mtx -o a.tsv && test -s a.tsv");
    EXPECT_RUN(0, "categories match",
               TEAM "dnn layers in.mtx --activations b.mtx --truth a.tsv -o b.tsv && cmp a.mtx "
                    "b.mtx && cmp a.tsv b.tsv",
               _i);
}
END_TEST

START_TEST(match_gives_the_files_of_one_process) {
    NEED_MPI();
    NEED_DATA();
    EXPECT_RUN(0, "", ALONE MATCH "--residual a/left.npy -o a");
    EXPECT_RUN(0, " spikes", TEAM MATCH "--residual b/left.npy -o b && diff -r a b", _i);
    if (_i < 3)
        return;
    EXPECT_RUN(0, "",
               ALONE MATCH "--refine 1 --force -o a && " TEAM MATCH "--refine 1 --force -o b", _i);
    expect_near("b/templates.npy", "a/templates.npy", 1e-5);
}
END_TEST

START_TEST(reconstruct_gives_the_image_of_one_process) {
    NEED_MPI();
    FILE *picks = fopen("picks.csv", "w");
    fputs("sx,sy,rx,ry,time\n", picks);
    for (int from = 0; from < 11; from++)
        for (int to = 0; to < 11; to++)
            fprintf(picks, "0,%d,10,%d,%.5f\n", from, to,
                    hypot(10, to - from) * (1 + 0.01 * (from + to)));
    fclose(picks);
    const char *options = _i == 2 ? "--lambda 1" : "--method tv --lambda 0.1 --iterations 100";
    EXPECT_RUN(0, "", ALONE "reconstruct picks.csv %s --dtype f64 -o a.npy", options);
    EXPECT_RUN(0, "misfit of 121 picks", TEAM "reconstruct picks.csv %s --dtype f64 -o b.npy", _i,
               options);
    expect_near("b.npy", "a.npy", _i == 2 ? 1e-6 : 1e-9); /* LSQR stops at its tolerance */
}
END_TEST

START_TEST(reconstruct_screens_picks_as_one_process_does) {
    NEED_MPI();
    crosshole survey = crosshole_of(12, 1e-5, gentle_bodies);
    survey.times[17] *= 10;
    for (int i = 0; i < 12; i++)
        survey.times[60 + i] += 1e-3;
    write_crosshole("picks.csv", &survey, "sx,sy,rx,ry,time");
    EXPECT_RUN(0, "1 shots have a delay", ALONE "reconstruct picks.csv --model exact -o a.npy");
    EXPECT_RUN(0, "pick 18, ", TEAM "reconstruct picks.csv --model exact -o b.npy", 2);
    expect_near("b.npy", "a.npy", 1e-7);
}
END_TEST

START_TEST(a_failure_on_one_rank_ends_the_job_with_its_message) {
    NEED_MPI();
    gpuspk_tensor *data = matrix_of(GPUSPK_F32, 300000, 1, NULL);
    OK(gpuspk_assign_scalar(GPUSPK_SET, NAN, sliced(data, 0, 299999, 300000, 1)));
    OK(gpuspk_tensor_save(data, "r.npy", NULL));
    OK(gpuspk_tensor_save(tensor_of(GPUSPK_F32, 3, (int64_t[]){1, 2, 1}, (double[]){1, 2}), "t.npy",
                          NULL));
    EXPECT_RUN(
        1, "rank 1: r.npy, from sample 120000 on: sample 179999 of channel 0 (from 0) is NaN",
        TEAM "match r.npy --templates t.npy --rate 3e4 --preprocess none --residual e.npy -o out",
        2);
    EXPECT_RUN(1, "", "ls -A | grep -e ^out -e ^e.npy -e gpuspk");
}
END_TEST

void add_cli_mpi_tests(TCase *tests) {
    tcase_add_loop_test(tests, dnn_gives_the_files_of_one_process, 1, 4);
    tcase_add_loop_test(tests, match_gives_the_files_of_one_process, 1, 4);
    tcase_add_loop_test(tests, reconstruct_gives_the_image_of_one_process, 1, 4);
    tcase_add_test(tests, reconstruct_screens_picks_as_one_process_does);
    tcase_add_test(tests, a_failure_on_one_rank_ends_the_job_with_its_message);
}
