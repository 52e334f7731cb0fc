#include "cli/commands.h"

int main(int argc, char **argv) {
    static const cli_command commands[] = {
        {"info", "show the backends and the hardware", command_info},
        {"demo", "run an example on generated data", command_demo},
        {"dnn", "run a Graph Challenge sparse network", command_dnn},
        {"mlp", "run a pruned perceptron from PyTorch", command_mlp},
        {"eval", "evaluate an element-wise expression", command_eval},
        {"matmul", "multiply two matrices", command_matmul},
        {"solve", "solve a linear system", command_solve},
        {"project", "sum a volume along rays, or the transpose", command_project},
        {"reconstruct", "turn travel times into an image of slowness", command_reconstruct},
        {"sort", "find the units in a recording", command_sort},
        {"match", "find a sorter's units in a recording", command_match},
        {"convert", "convert a matrix between file formats", command_convert},
        {0}};
    return cli_main("gpuspk", "Sparse and dense kernels on CUDA and OpenMP.", commands, NULL, argc,
                    argv);
}
