/* Spends its whole run in the loops of main(): random numbers, a histogram, and a filter that vectorises. The argument
 * is the number of rounds. */
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 4096, PASSES = 8 };

static unsigned next_random(unsigned state) {
    state ^= state << 13;
    state ^= state >> 17;
    return state ^ state << 5;
}

int main(int count, char **arguments) {
    float signal[SAMPLES], smoothed[SAMPLES] = {0};
    unsigned histogram[256] = {0}, state = 1;
    double total = 0;
    for (long round = 0, rounds = count > 1 ? atol(arguments[1]) : 1; round < rounds; round++) {
        for (int i = 0; i < SAMPLES; i++) {
            state = next_random(state);
            histogram[state & 255]++;
            signal[i] = (float)(state >> 24);
        }
        for (int pass = 0; pass < PASSES; pass++)
            for (int i = 0; i < SAMPLES; i++)
                smoothed[i] = (smoothed[i] + signal[i]) / 2;
        total += smoothed[round % SAMPLES];
    }
    printf("%u %f\n", histogram[7], total);
}
