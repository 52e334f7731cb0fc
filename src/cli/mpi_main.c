/* gpuspk-mpi: the only file that knows MPI, whose default handler ends the job on an error. */
#include "cli/commands.h"

#include <mpi.h>
#include <stdlib.h>

enum { MOST_AT_ONCE = 1 << 26 };

static void sum(gpuspk_dtype real, void *values, int64_t count) {
    for (int64_t done = 0; done < count; done += MOST_AT_ONCE)
        MPI_Allreduce(MPI_IN_PLACE, (char *)values + done * gpuspk_dtype_size(real),
                      (int)min64(count - done, MOST_AT_ONCE),
                      real == GPUSPK_F32 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void send_bytes(int from, void *bytes, int64_t size) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int64_t done = 0; done < size; done += MOST_AT_ONCE) {
        const int count = (int)min64(size - done, MOST_AT_ONCE);
        if (from == 0)
            MPI_Bcast((char *)bytes + done, count, MPI_BYTE, 0, MPI_COMM_WORLD);
        else if (rank == from)
            MPI_Send((char *)bytes + done, count, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        else if (rank == 0)
            MPI_Recv((char *)bytes + done, count, MPI_BYTE, from, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
}

static bool meet(void) {
    MPI_Request request;
    int arrived = 0;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (!arrived && !cli_is_interrupted())
        MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
    return arrived;
}

/* A rank that fails leaves without MPI_Finalize(), upon which the launcher ends the others. */
static void finish(int status, void *unused) {
    (void)unused;
    if (status == 0)
        MPI_Finalize();
}

int main(int argc, char **argv) {
    static const cli_command commands[] = {
        {"dnn", "run a sparse network, with the input rows divided", command_dnn},
        {"sort", "find the units in a recording, with the time divided", command_sort},
        {"match", "find a sorter's units, with the time divided", command_match},
        {"reconstruct", "turn travel times into an image, with the rays divided",
         command_reconstruct},
        {0}};
    cli_team team = {.sum = sum, .send = send_bytes, .meet = meet};
    MPI_Comm machine;
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    on_exit(finish, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &team.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &team.size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &team.local_rank);
    MPI_Comm_size(machine, &team.local_size);
    MPI_Comm_free(&machine);
    return cli_main(
        "gpuspk-mpi",
        "The commands of gpuspk that several processes can share; start it with mpirun.", commands,
        &team, argc, argv);
}
