/* Files of picks as people bring them. Most hold 12 picks through a slowness of 2, from three
 * shots at x = 0 to four receivers at x = 4, and must give the image of the plain table. */
#include "support/picks.h"

#include <jansson.h>

#define FIT "gpuspk reconstruct --lambda 1 -o s.npy "

enum { SHOTS = 3, RECEIVERS = 4, PICKS = SHOTS * RECEIVERS };

static double time_of(int pick) {
    const int shot = pick / RECEIVERS;
    return 2 * hypot(4, pick % RECEIVERS - shot);
}

/* `row` is printed with these letters replaced: s and r by the depths of the shot and the receiver,
 * S and R by those plus 1, c by r in hundredths, t by the time, and e and f by 1% of it in
 * thousandths and thousands.
 */
static void write_picks(const char *path, const char *head, const char *row, const char *tail) {
    FILE *file = fopen(path, "w");
    fputs(head, file);
    for (int pick = 0; pick < PICKS; pick++) {
        const int s = pick / RECEIVERS, r = pick % RECEIVERS;
        const double values[] = {
            s, r, s + 1, r + 1, 100 * r, time_of(pick), 10 * time_of(pick), 1e-5 * time_of(pick)};
        for (const char *at = row, *letters = "srSRctef"; *at; at++)
            if (strchr(letters, *at))
                fprintf(file, "%.15g", values[strchr(letters, *at) - letters]);
            else
                fputc(*at, file);
        fputc('\n', file);
    }
    fputs(tail, file);
    fclose(file);
}

static double number_in(const char *path, const char *name) {
    json_t *report = json_load_file(path, 0, NULL);
    EXPECT(json_is_number(json_object_get(report, name)), "%s has no number %s", path, name);
    const double value = json_number_value(json_object_get(report, name));
    json_decref(report);
    return value;
}

static void expect_uniform(int picks) {
    ck_assert_double_eq_tol(number_in("s.json", "constant_slowness"), 2, 1e-6);
    ck_assert_double_lt(number_in("s.json", "rms_before"), 1e-6);
    ck_assert_double_eq(number_in("s.json", "picks"), picks);
}

START_TEST(headers_are_read_as_people_write_them) {
    const char *const files[][2] = {
        {"sx,sz,rx,rz,t\n", "0,s,4,r,t"},
        {"tt,gy,gx,sy,sx\n", "t,r,4,s,0"},
        {"src_x,rec_x,src_y,rec_y,traveltime\n", "0,4,s,r,t"},
        {"Source X;Receiver X;Source Depth;Receiver Depth;Travel time (ms)\n", "0;4;s;r;t"},
        {"xs\txr\tzs\tzr\ttime_ms\n", "0\t4\ts\tr\tt"},
        {"Tx,Rx,Tx_x,Rx_x,Tx_y,Rx_y,ToF [\u00b5s],pick\n", "S,R,0,4,s,r,t,7"},
        {"x1,x2,y1,y2,t in s\n", "0,4,s,r,t"},
        {"sx [m] rx [m] sy [m] ry [m] time [ms]\n", "0 4 s r t"},
        {"sx\u00a0rx\u00a0sy\u00a0ry\u00a0time\u00a0[ms]\n", "0 4 s r t"},
        {"# sx/m rx/m sy/m ry/cm t/ms\n", "0 4 s c t"},
        {"Borehole pair 3\n", "0 s 4 r t"},
        {"", "0 s 4 r t 0.1"},
        {"Survey\n5\nRx\nRy\nSx\nSy\ndata travel time [ns]\n", "4 r 0 s t"},
        {"2D survey\n6\nSx\nSy\nSz\nRx\nRy\nRz\n", "0 s 4 r t 0.1"}};
    for (int i = 0; i < GPUSPK_COUNT(files); i++) {
        write_picks("p.txt", files[i][0], files[i][1], "");
        EXPECT_RUN(0, "", FIT "p.txt");
        expect_uniform(PICKS);
    }
}
END_TEST

START_TEST(doubtful_headers_are_refused) {
    const char *const files[][3] = {
        {"sx rx sy ry travel time\n", "0 4 s r t", "line 1 is a header"},
        {"sx\u2009rx\u2009sy\u2009ry\u2009t\n", "0 4 s r t", "line 1 is a header"},
        {"sx,sy,rx,ry,time,tt\n", "0,s,4,r,t,t", "two columns that mean the same"},
        {"sx,sy,rx,ry,amplitude\n", "0,s,4,r,t", "no column named time"},
        {"sx,sy,rx,ry,t,err [ms]\n", "0,s,4,r,t,1", "the times have no unit"},
        {"sx,sy,rx,ry,t [ms],err [samples]\n", "0,s,4,r,t,1", "cannot be converted"},
        {"sx,sy,rx,ry,t,valid\n", "0,s,4,r,t,?", "not 1, 0, true or false"},
        {"3D survey\n6\nSx\nSy\nSz\nRx\nRy\nRz\n", "0 s 0 4 r 1", "no column named time"},
        {"shot,receiver,time\n", "s,r,t", "give the sensors with --emitters"}};
    for (int i = 0; i < GPUSPK_COUNT(files); i++) {
        write_picks("p.txt", files[i][0], files[i][1], "");
        EXPECT_RUN(1, files[i][2], FIT "p.txt");
    }
}
END_TEST

/* A time that is 1 too long has a known chi-square at a lambda that keeps the image flat. */
START_TEST(errors_are_converted_to_the_unit_of_the_times) {
    const char *const files[][4] = {
        {"sx,sy,rx,ry,t (ms),sigma (us)\n", "0,s,4,r,t,e", "90", ""},
        {"sx,sy,rx,ry,t_ms,err_s\n", "0,s,4,r,t,f", "0.00009", ""},
        {"sx,sy,rx,ry,time_ms,err_pct\n", "0,s,4,r,t,1", "1", ""},
        {"sx,sy,rx,ry,t [ms],rel_err\n", "0,s,4,r,t,0.01", "0.01", ""},
        {"sx,sy,rx,ry,t [ms],std\n", "0,s,4,r,t,7", "7", "--errors 1%"}};
    double squares = 0, along = 0, expected = 0;
    for (int pick = 0; pick <= PICKS; pick++) {
        const double ratio = pick < PICKS ? 0.5 : 4 / 9.0; /* length over time */
        squares += ratio * ratio;
        along += ratio;
    }
    expected = 1e4 * (PICKS + 1 - along * along / squares) / (PICKS + 1);
    for (int i = 0; i < GPUSPK_COUNT(files); i++) {
        char tail[32];
        snprintf(tail, sizeof tail, "0,0,4,0,9,%s\n", files[i][2]);
        write_picks("p.csv", files[i][0], files[i][1], tail);
        EXPECT_RUN(0, " ms at a constant",
                   "gpuspk reconstruct p.csv --shape 1,1 --lambda 1 %s -o s.npy", files[i][3]);
        ck_assert_double_eq_tol(number_in("s.json", "chi_square"), expected, 1e-6);
        ck_assert_ptr_nonnull(strstr(file_text("s.json"), "\"time_unit\": \"ms\""));
    }
}
END_TEST

START_TEST(unified_files_are_read) {
    const char *const sensors[] = {"7 # sensors\n#x\ty\n0 0\n0 1\n0 2\n4 0\n4 1\n4 2\n4 3\n",
                                   "# a profile\r\n7\r\n# x y z\r\n0 0 0\r\n0 0 1\r\n0 0 2\r\n4 0 "
                                   "0\r\n4 0 1 # bent\r\n4 0 2\r\n4 0 3\r\n"};
    FILE *file = fopen("line.sgt", "w");
    fprintf(file, "%s13\n# g s err t valid\n", sensors[_i]);
    for (int pick = 0; pick < PICKS; pick++)
        fprintf(file, "%d %d 0 %.15g 1\n", 4 + pick % RECEIVERS, 1 + pick / RECEIVERS,
                time_of(pick));
    fputs("4 1 0 77 0\n0\n", file);
    fclose(file);
    EXPECT_RUN(0, "", FIT "line.sgt && cp line.sgt line.dat && " FIT "line.dat");
    expect_uniform(PICKS);
    EXPECT_RUN(0, _i ? "x,z,velocity" : "x,y,velocity",
               "gpuspk reconstruct line.sgt -o c.csv && cat c.csv");
    EXPECT_RUN(1, "ends after 11 of its 13 picks",
               "head -n -3 line.sgt >cut.sgt && " FIT "cut.sgt");
    EXPECT_RUN(1, "more picks than the 12", "sed s/^13/12/ line.sgt >long.sgt && " FIT "long.sgt");
}
END_TEST

START_TEST(picks_may_give_sensor_numbers) {
#define SENSORS " --emitters e.csv --receivers r.csv"
    write_text("e.csv", "x,y\n0,0\n0,1\n0,2\n");
    write_text("r.csv", "x [m],y [cm]\n4,0\n4,100\n4,200\n4,300\n");
    const char *const files[][2] = {{"shot,receiver,time\n", "s,r,t"},
                                    {"t,g,s\n", "t,R,S"},
                                    {"tx,rx,tof\n", "S,R,t"},
                                    {"", "S R t"}};
    for (int i = 0; i < GPUSPK_COUNT(files); i++) {
        write_picks("p.csv", files[i][0], files[i][1], "");
        EXPECT_RUN(0, "", FIT "p.csv" SENSORS);
        expect_uniform(PICKS);
    }
    write_text("some.csv", "s,g,t\n1,1,8\n2,2,8\n");
    EXPECT_RUN(1, "may count from 0 or from 1", FIT "some.csv" SENSORS);
    write_text("e.csv", "id,x,y\n103,0,2\n101,0,0\n102,0,1\n");
    write_picks("p.csv", "source_id,receiver_id,t\n", "10S,r,t", "");
    EXPECT_RUN(0, "", FIT "p.csv" SENSORS);
    expect_uniform(PICKS);
    write_picks("p.csv", "source_id,receiver_id,t\n", "10s,r,t", "");
    EXPECT_RUN(1, "pick 1 has shot 100, which is not among the 3 sensors", FIT "p.csv" SENSORS);
}
END_TEST

START_TEST(arrays_are_read_from_archives) {
    const char *const inputs[] = {
        "scan.npz:tof --rays scan.npz:rays", "scan.mat:tof --rays scan.mat:rays",
        "scan.mat:tof --emitters scan.mat:S --receivers scan.mat:R",
        "scan.mat:scan.tof --emitters scan.mat:tx --receivers scan.mat:rx",
        "scan.mat:scan.tof --emitters scan.mat:tx --receivers scan.mat:heads.positions"};
    EXPECT_RUN(0, "", "cp '%s'/fixtures/matlab/* .", program_folder());
    for (int i = 0; i < GPUSPK_COUNT(inputs); i++) {
        EXPECT_RUN(0, "", FIT "%s", inputs[i]);
        expect_uniform(PICKS);
    }
    EXPECT_RUN(1, "it has rays, tof, S, R", FIT "scan.mat");
    EXPECT_RUN(1, "not a full array of real numbers", FIT "scan.mat:note");
    EXPECT_RUN(1, "has no field tofs", FIT "scan.mat:scan.tofs");
    EXPECT_RUN(1, "cut.mat is cut off",
               "head -c 180 scan.mat >cut.mat && " FIT "scan.mat:tof --rays cut.mat:rays");
    EXPECT_RUN(2, "would replace the input",
               FIT "scan.npz:tof --rays scan.mat:rays --residuals scan.npz");
}
END_TEST

START_TEST(tables_of_times_and_residuals_can_be_read_again) {
    crosshole survey = crosshole_of(10, 1e-5, gentle_bodies);
    survey.times[11] *= 10;
    survey.times[12] = 9999;
    write_crosshole("p.csv", &survey, "sx (m),sz (m),rx (m),rz (m),t (s)");
    EXPECT_RUN(0, "pick 12, from (0, 4.5) to (20, 4.5), is 0.09",
               "gpuspk reconstruct p.csv --residuals r.csv -o s.npy");
    ck_assert(strstr(file_text("s.json"), "\"pick\": 13") &&
              strstr(file_text("s.json"), "\"m/s\""));
    EXPECT_RUN(0, "sx [m],sz [m],rx [m],rz [m],time [s],valid,delay [s],residual [s]", "cat r.csv");
    EXPECT_RUN(0, "misfit of 98 picks", "gpuspk reconstruct r.csv -o cells.csv");
    EXPECT_RUN(0, "x,z,velocity,coverage,velocity_unit", "cat cells.csv");
    EXPECT_RUN(0, "rz [m]\ttime [s]", "gpuspk project s.npy --rays p.csv -o t.tsv && cat t.tsv");
    EXPECT_RUN(0, "", "gpuspk reconstruct t.tsv --grid s.json --lambda 0.01 -o again.npy");
    ck_assert_double_lt(number_in("again.json", "rms"), 1e-7);
}
END_TEST

START_TEST(anisotropy_is_reported_and_tabulated) {
    const crosshole survey = crosshole_of(16, 1e-5, gentle_bodies);
    for (int i = 0; i < survey.count; i++)
        survey.times[i] *=
            1 + 0.1 * pow(sin(atan2(survey.rays[4 * i + 3] - survey.rays[4 * i + 1], 20)), 2);
    write_crosshole("p.csv", &survey, "sx,sz,rx,rz,t");
    EXPECT_RUN(0, "over the rays' directions is taken",
               "gpuspk reconstruct p.csv --residuals r.csv -o s.npy");
    ck_assert_double_eq_tol(number_in("s.json", "anisotropy"), 0.066, 0.005);
    EXPECT_RUN(0, "delay,residual,anisotropy", "cat r.csv");
    EXPECT_RUN(0, "16 shots", "gpuspk reconstruct r.csv --medium isotropic -o s.npy");
}
END_TEST

START_TEST(published_files_give_the_images_of_their_tables) {
    NEED_DATA();
    const char *const names[][2] = {{"AM13", "am13"}, {"AM24", "am24"}, {"AM1234", "am1234"}};
    EXPECT_RUN(
        0, "(chi-square)",
        "gpuspk reconstruct \"$GPUSPK_TEST_DATA\"/rays/%s_data.eas -o a.npy && gpuspk "
        "reconstruct \"$GPUSPK_TEST_DATA\"/rays/%s.csv --errors 0.8 -o b.npy && cmp a.npy b.npy",
        names[_i][0], names[_i][1]);
    EXPECT_RUN(0, "", "gpuspk reconstruct \"$GPUSPK_TEST_DATA\"/rays/%s.csv -o s.npy",
               names[_i][1]);
    const double released_rms[] = {0.2403, 0.2788, 0.2923};
    ck_assert(number_in("s.json", "rms") < released_rms[_i] &&
              number_in("s.json", "wrong_picks") == 0);
    ck_assert_ptr_nonnull(strstr(file_text("s.json"), "\"shot_delays\": []"));
    ck_assert_ptr_null(strstr(file_text("s.json"), "anisotropy"));
}
END_TEST

void add_cli_picks_tests(TCase *tests) {
    tcase_add_test(tests, headers_are_read_as_people_write_them);
    tcase_add_test(tests, doubtful_headers_are_refused);
    tcase_add_test(tests, errors_are_converted_to_the_unit_of_the_times);
    tcase_add_loop_test(tests, unified_files_are_read, 0, 2);
    tcase_add_test(tests, picks_may_give_sensor_numbers);
    tcase_add_test(tests, arrays_are_read_from_archives);
    tcase_add_test(tests, tables_of_times_and_residuals_can_be_read_again);
    tcase_add_test(tests, anisotropy_is_reported_and_tabulated);
    tcase_add_loop_test(tests, published_files_give_the_images_of_their_tables, 0, 3);
}
