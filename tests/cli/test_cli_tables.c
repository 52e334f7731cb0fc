#include "support/support.h"

#define SPARSE_INTEGERS "%%MatrixMarket matrix coordinate integer general\n"

/* The program's own text for what it read from a file with that name and content. */
static void expect_table(const char *name, const char *words, const char *text, int status,
                         const char *expected) {
    write_text(name, text);
    const program_run run =
        run_program("gpuspk convert %s%s /dev/stdout --backend omp", name, words);
    ck_assert_msg(run.status == status && (status ? strstr(run.output, expected) != NULL
                                                  : strcmp(run.output, expected) == 0),
                  "\"%s\" gave %d and \"%s\"", text, run.status, run.output);
}

START_TEST(dense_tables_as_programs_save_them) {
    static const char *const forms[] = {
        "# a b\n5.000000000000000000e-01 2.0e+00\n-3.0e+00 4.25e+00\n",
        ",a,b\n0,0.5,2.0\n1,-3.0,4.25\n",
        ",0,1\n0,0.5,2.0\n1,-3.0,4.25\n",
        "0,1\n0.5,2.0\n-3.0,4.25\n",
        "Unnamed: 0,a,b\n7,0.5,2\n9,-3,4.25\n",
        "\"\",\"V1\",\"V2\"\n\"1\",0.5,2\n\"2\",-3,4.25\n",
        "\"V1\" \"V2\"\n\"1\" 0.5 2\n\"2\" -3 4.25\n",
        "V1\tV2\n1\t0.5\t2\n2\t-3\t4.25\n",
        "name,\"a, b\",c\n\"Lee, A\",0.5,2\nBo,-3,4.25",
        "   5.0000000e-01   2.0000000e+00\r\n  -3.0000000e+00   4.2500000e+00\r\n",
        "\357\273\277Run 7;;\r\n;;\r\nx (m);t;\r\n0,5;2;\r\n;;\r\n-3;4,250;\r\n",
        "x [m] t [ms]\n0.5D0 2\n-3 0.425+001\n",
        ",x,t\n,m,ms\n,0.5,2\n,-3,4.25\n",
        "\"0,5\",\"2\"\r\"-3\",\"4,25\"\r"};
    for (int i = 0; i < GPUSPK_COUNT(forms); i++)
        expect_table("a.csv", "", forms[i], 0, "0.5\t2.0\n-3.0\t4.25\n");
    expect_table("a.txt", "", "1,NA,\n#N/A,-Inf,TRUE\n", 0, "1.0\tnan\tnan\nnan\t-inf\t1.0\n");
    expect_table("a.dat", "", "x\n1.5\n\"\"\n1.25\n1.2", 0, "1.5\nnan\n1.25\n1.2\n");
    write_bytes("wide.txt",
                "\xFF\xFE"
                "1\0\t\0"
                "2\0\n",
                10);
    EXPECT_RUN(0, "1\t2\n", "gpuspk convert wide.txt /dev/stdout");
    EXPECT_RUN(0, "1\t2\n", "echo 1,2 | gzip | gpuspk convert /dev/stdin /dev/stdout");
}
END_TEST

START_TEST(doubtful_tables_are_refused) {
    static const char *const cases[][2] = {{"1,2\n3\n4,5\n", "line 2: \"3\" has 1 field, not 2"},
                                           {"1,2\n3,4,5\n6,7\n", "has 3 fields, not 2"},
                                           {"1,2\n3,4\nTotal,6\n", "line 3: \"Total\""},
                                           {"?,?,1,2\n3,4,5,6\n", "line 1: \"?\""},
                                           {"a,b\nlow,2\n3,4\n", "line 2"},
                                           {"a\n#DIV/0!\n3\n", "line 2"},
                                           {"a\nabout 1.5\n3\n", "a.csv:header"},
                                           {"1,2o\n3,4\n", "a.csv:header"},
                                           {"0,1\n5,3\n", "a.csv:header or a.csv:noheader"},
                                           {"a b\n1 5 6\n2 7 8\n", "a.csv:index"},
                                           {"0,5\n1,05\n", "decimal commas"},
                                           {"1;1,250\n2;3,500\n", "\"1,250\" is ambiguous"},
                                           {"9007199254740993,0.5\n", "would round"},
                                           {"# dense, shape (3, 1)\n1\n2\n", "states 3 x 1"},
                                           {"a,b\n", "no rows"}};
    for (int i = 0; i < GPUSPK_COUNT(cases); i++)
        expect_table("a.csv", "", cases[i][0], 1, cases[i][1]);
    expect_table("a.csv", ":header", "0,1\n5,3\n", 0, "5\t3\n");
    expect_table("a.csv", ":noheader", "0,1\n5,3\n", 0, "# dense, shape (2, 2)\n0\t1\n5\t3\n");
    expect_table("a.csv", ":index", "a b\n1 5 6\n2 7 8\n", 0, "5\t6\n7\t8\n");
    expect_table("a.csv", ":wide", "1\n", 2, "not dense, triplets");
    EXPECT_RUN(1, "a.mat is a MATLAB file",
               "(printf 'MATLAB 5.0'; head -c 200 /dev/zero) >a.mat; gpuspk convert a.mat b.npy");
}
END_TEST

START_TEST(three_columns_are_never_guessed) {
    const char *const rows = "1\t2\t0.5\n2\t1\t7\n", *const doubt = "dense or a.tsv:triplets";
    const char *const dense = "# dense, shape (2, 3)\n1.0\t2.0\t0.5\n2.0\t1.0\t7.0\n";
    const char *const triplets = "# triplets, shape (2, 2)\n1\t2\t0.5\n2\t1\t7\n";
    expect_table("a.tsv", "", rows, 1, doubt);
    expect_table("a.csv", "", rows, 1, "a.csv:dense");
    expect_table("a.tsv", "", "0\t2\t0.5\n1\t0\t7\n", 1, doubt);
    expect_table("a.tsv", "", "from\tto\tw\n1\t2\t0.5\n2\t1\t7\n", 1, doubt);
    expect_table("a.tsv", ":dense", rows, 0, dense);
    expect_table("a.tsv", ":triplets", rows, 0, triplets);
    expect_table("a.tsv", "", dense, 0, dense);
    expect_table("a.tsv", "", triplets, 0, triplets);
    expect_table("a.tsv", "", "id\tage\tscore\n1\t2\t0.5\n2\t1\t7\n", 0, dense);
    expect_table("a.csv", "", "Row,Col,Value\n1,2,0.5\n2,1,7\n", 0, triplets);
    expect_table("a.csv", "", "w,col,row\n0.5,2,1\n7,1,2\n", 0, triplets);
    expect_table("a.tsv", "", "i\tj\tvalue\tsd\n1\t2\t0.5\t1\n", 1, "other columns too");
    expect_table("a.csv", ":triplets", "i,j,value,note\n1,2,0.5,new\n2,1,7,\n", 0, triplets);
    expect_table("a.tsv", "", "1\t-2\t3\n", 0, "1\t-2\t3\n");
    expect_table("a.csv", "", "1,2,3\n4,5,6\n", 0, "# dense, shape (2, 3)\n1\t2\t3\n4\t5\t6\n");
}
END_TEST

START_TEST(the_numbers_tell_what_three_columns_are) {
    static const char *const cases[][3] = {
        /* A band, a diagonal and a rectangle, as triplets with no remark. */
        {"9 | awk '{for (j = $1 - 1; j <= $1 + 1; j++) if (j > 0 && j < 10) print $1, j, $1 / j}'",
         "tsv", "9 x 9, f64, 25 entries"},
        {"4 | awk '{print $1, $1, $1 / 8}'", "tsv", "4 x 4, f64, 4 entries"},
        {"20 | awk '{print $1, $1 % 7 + 1, 0.5; print $1, $1 + 10, $1}'", "tsv",
         "20 x 30, f64, 40 entries"},
        /* Colours, and heights with weights. */
        {"30 | awk '{print $1 * 97 % 256, $1 * 55 % 256, $1 * 201 % 256}'", "txt", "30 x 3, i64"},
        {"30 | awk '{print 150 + $1, 60 + $1 % 9, $1 / 4}'", "txt", "30 x 3, f64"},
        /* Visits of subjects, one line for each id, and shuffled entries. */
        {"20 | awk '{for (j = 1; j < 4; j++) print $1, j, $1 / j}'", "tsv", NULL},
        {"20 | awk '{print $1, $1 * 7 % 20 + 1, $1 / 8}'", "tsv", NULL},
        {"30 | awk '{print $1 * 7 % 31, $1 * 11 % 31, $1 / 8}'", "txt", NULL}};
    for (int i = 0; i < GPUSPK_COUNT(cases); i++)
        EXPECT_RUN(!cases[i][2], cases[i][2] ? cases[i][2] : "or triplets",
                   "seq %s >a.%s; gpuspk convert a.%s b.npz --backend omp", cases[i][0],
                   cases[i][1], cases[i][1]);
    write_text("x.tsv", "2\t3\t1\n1\t1\t1\n3\t3\t2\n");
    EXPECT_RUN(1, "x.tsv:dense", "mkdir net; echo 3 3 1 >net/1.tsv; gpuspk dnn net x.tsv --bias 0");
}
END_TEST

START_TEST(rows_of_missing_values_do_not_vanish) {
    static const char *const cases[][3] = {
        {"x\n\"\"\n1.5\n", "nan\n1.5\n"},
        {"\"\"\r\n1.5\r\n", "nan\n1.5\n"},
        {"x\nNone\n1.5\n", "nan\n1.5\n"},
        {",2,3,4\n", "nan\t2.0\t3.0\t4.0\n"},
        {"1.5,\n2.5,4\n", "1.5\tnan\n2.5\t4.0\n"},
        {"x\n\n1.5\n\n2.5\n\n", "1.5\n2.5\n"},
        {"1,2\n,\n3,4\n", "1\t2\n3\t4\n"},
        {"a,b\n,\n1.5,2.0\n", "nan\tnan\n1.5\t2.0\n", "line 2 is empty"},
        {"1.5,2.0\n,\n3.5,4.0\n\n", "1.5\t2.0\nnan\tnan\n3.5\t4.0\n", "a.csv:gaps"},
        {"1.5,2.5\n,\n,\n", "1.5\t2.5\n"},
        {"1.5,2.0\n,\n", "1.5\t2.0\nnan\tnan\n", "line 2 is empty"},
        {"1.5,2.5\n,\n3.5,4.5\n", "1.5\t2.5\n3.5\t4.5\n"},
        {"1.5\n2.5\n\n3.5\n\n", "1.5\n2.5\n3.5\n"}};
    for (int i = 0; i < GPUSPK_COUNT(cases); i++) {
        if (cases[i][2])
            expect_table("a.csv", "", cases[i][0], 1, cases[i][2]);
        expect_table("a.csv", cases[i][2] ? ":gaps" : "", cases[i][0], 0, cases[i][1]);
    }
    expect_table("a.csv", ":gaps", "1.5\n\n3.5\n\n", 0, "1.5\nnan\n3.5\n");
    expect_table("a.csv", ":nogaps", "1.5,2.0\n,\n3.5,4.0\n", 0, "1.5\t2.0\n3.5\t4.0\n");
    expect_table("a.csv", "", "a,b\n<0.1,?\n1,2\n", 1, "line 2: \"<0.1\"");
    expect_table("a.txt", "", "0\n0.5\n1.0\n", 1, "a.txt:noheader");
}
END_TEST

START_TEST(the_challenges_files_need_no_header) {
    FILE *file = fopen("layer.tsv", "w");
    for (int i = 0; i < 512; i++)
        fprintf(file, "%d\t%d\t0.0625\n", i / 4 + 1, i % 4 * 32 + i / 16 + 1);
    fclose(file);
    EXPECT_RUN(
        0, "128 x 128, f64, 512 entries",
        "gpuspk convert layer.tsv a.npz && gpuspk convert a.npz b.tsv && cmp layer.tsv b.tsv");
}
END_TEST

/* The largest is cut into parts for the threads. */
START_TEST(what_is_written_reads_back) {
    static const char *const names[] = {"a.csv", "a.txt.gz", "a.tsv", "a.npz"};
    static const int64_t shapes[][3] = {{0},       {1, 0},    {1, 5},    {2, 0, 3},   {2, 4, 0},
                                        {2, 6, 1}, {2, 1, 4}, {2, 9, 3}, {2, 90, 301}};
    for (int i = 0; i < 2 * GPUSPK_COUNT(shapes); i++, release_owned()) {
        const int64_t *shape = shapes[i / 2];
        gpuspk_tensor *tensor = tensor_of(i % 2 ? GPUSPK_I64 : GPUSPK_F64, (int)shape[0], shape + 1,
                                          NULL),
                      *back;
        const long double *saved = randomize(tensor, true);
        OK(gpuspk_tensor_save(tensor, "a.npy", NULL));
        EXPECT_RUN(0, "",
                   "export GPUSPK_BACKEND=omp; gpuspk convert a.npy %s --threads 3 && gpuspk "
                   "convert %s b.npy --threads 3",
                   names[_i], names[_i]);
        OK(gpuspk_tensor_load(ctx, "b.npy", NULL, &back));
        const gpuspk_tensor_report about = info_of(own_tensor(back));
        ck_assert(about.ndim == shape[0] &&
                  (about.dtype == info_of(tensor).dtype || about.elements == 0));
        ck_assert_mem_eq(about.shape, info_of(tensor).shape, sizeof about.shape);
        const long double *values = values_of(back);
        for (int64_t k = 0; k < about.elements; k++)
            EXPECT(close_to(values[k], saved[k], 0) && !signbit(values[k]) == !signbit(saved[k]),
                   "%Lg came back as %Lg", saved[k], values[k]);
    }
}
END_TEST

START_TEST(one_real_at_the_end_makes_all_parts_real) {
    EXPECT_RUN(
        0, "1.0\n2.0\n",
        "(seq 99999; echo 0.5) >a.txt; gpuspk convert a.txt b.txt --threads 3 && head -2 b.txt");
    EXPECT_RUN(1, "would round",
               "(echo 9007199254740993; cat a.txt) >c.txt; gpuspk convert c.txt b.txt --threads 3");
}
END_TEST

START_TEST(sparse_integers_pass_through_every_format) {
    const char *const text = SPARSE_INTEGERS
        "3000 2 3\n1 2 9223372036854775807\n5 1 -9223372036854775808\n3000 2 9007199254740993\n";
    write_text("a.mtx",
               SPARSE_INTEGERS "3000 2 4\n3000 2 9007199254740992\n5 1 -9223372036854775808\n1 2 "
                               "9223372036854775807\n3000 2 1\n");
    EXPECT_RUN(
        0, "i64, 3 entries",
        "gpuspk convert a.mtx b.npz && gpuspk convert b.npz c.tsv && gpuspk convert c.tsv d.mtx");
    ck_assert_str_eq(file_text("d.mtx"), text);
    EXPECT_RUN(0, "0,9007199254740993\n", "gpuspk convert b.npz e.csv && tail -1 e.csv");
    EXPECT_RUN(1, "would round", "gpuspk convert e.csv:noheader f.mtx --sparse");
}
END_TEST

START_TEST(arrays_of_an_archive_by_name) {
    EXPECT_RUN(0, "", "cp '%s/fixtures/scipy/csr.npz' s.npz; cp '%s/fixtures/digits/f32.npz' m.npz",
               program_folder(), program_folder());
    EXPECT_RUN(0, "4\n6\n", "gpuspk convert s.npz:shape /dev/stdout");
    EXPECT_RUN(1, "name one, as in m.npz:", "gpuspk convert m.npz a.npy");
    EXPECT_RUN(1, "no array named x, only ", "gpuspk convert m.npz:x a.npy");
    write_text("big.mtx", "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 1e300\n");
    EXPECT_RUN(1, "range of f32",
               "gpuspk convert big.mtx b.npz && gpuspk convert b.npz a.npy --dtype f32");
    EXPECT_RUN(1, "unpacks to more", "gpuspk convert '%s/fixtures/scipy/overlong.npz' a.npy",
               program_folder());
    ck_assert_ptr_null(file_text("a.npy"));
}
END_TEST

START_TEST(a_format_that_cannot_hold_the_result_is_refused) {
    OK(gpuspk_tensor_save(tensor_of(GPUSPK_F32, 3, (int64_t[]){2, 2, 2}, NULL), "cube.npy", NULL));
    EXPECT_RUN(1, "a table cannot hold the 3 axes", "gpuspk convert cube.npy a.csv");
    EXPECT_RUN(1, "Matrix Market cannot hold the 3 axes", "gpuspk convert cube.npy a.mtx");
    EXPECT_RUN(0, "b.npy: 2 x 2 x 2, f32",
               "gpuspk convert cube.npy a.npz && gpuspk convert a.npz b.npy");
    write_text("huge.mtx", SPARSE_INTEGERS "90000000 90000000 1\n1 1 1\n");
    EXPECT_RUN(1, "keep it sparse", "gpuspk convert huge.mtx a.npy");
    EXPECT_RUN(1, "keep it sparse", "gpuspk convert huge.mtx a.csv.gz");
}
END_TEST

void add_cli_tables_tests(TCase *tests) {
    tcase_add_test(tests, dense_tables_as_programs_save_them);
    tcase_add_test(tests, doubtful_tables_are_refused);
    tcase_add_test(tests, three_columns_are_never_guessed);
    tcase_add_test(tests, the_numbers_tell_what_three_columns_are);
    tcase_add_test(tests, rows_of_missing_values_do_not_vanish);
    tcase_add_test(tests, the_challenges_files_need_no_header);
    tcase_add_loop_test(tests, what_is_written_reads_back, 0, 4);
    tcase_add_test(tests, one_real_at_the_end_makes_all_parts_real);
    tcase_add_test(tests, sparse_integers_pass_through_every_format);
    tcase_add_test(tests, arrays_of_an_archive_by_name);
    tcase_add_test(tests, a_format_that_cannot_hold_the_result_is_refused);
}
