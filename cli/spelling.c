#include "cli/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "common/error.h"

enum { NAME_MAX_BYTES = 64, LETTERS_PER_SLIP = 4, SLIPS_MAX = 2 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Letters added, dropped, changed or swapped with a neighbour, whatever their case. */
static int slips_between(const char *a, int a_size, const char *b, int b_size)
{
    int slips[NAME_MAX_BYTES + 1][NAME_MAX_BYTES + 1] = {{0}};
    for (int i = 0; i <= a_size; i++) {
        for (int j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                slips[i][j] = i + j;
                continue;
            }
            int least = RJ_MIN(slips[i - 1][j], slips[i][j - 1]) + 1;
            least = RJ_MIN(least, slips[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                least = RJ_MIN(least, slips[i - 2][j - 2] + 1);
            slips[i][j] = least;
        }
    }
    return slips[a_size][b_size];
}

void rj_guess_consider(struct rj_guess *guess, const char *name)
{
    size_t typed_size = strlen(guess->typed), size = strlen(name);
    if (typed_size > NAME_MAX_BYTES || size > NAME_MAX_BYTES || strcmp(guess->typed, name) == 0)
        return;
    int distance = slips_between(guess->typed, (int)typed_size, name, (int)size);
    if (distance > RJ_MIN((int)size / LETTERS_PER_SLIP, SLIPS_MAX) ||
        (guess->best && distance >= guess->distance))
        return;
    guess->best = name;
    guess->distance = distance;
}
