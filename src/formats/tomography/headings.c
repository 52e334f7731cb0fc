/* A name is taken apart into its unit and a word of small letters and digits, so that "Src_X (m)",
 * "srcX_m" and "src x / m" are the same. */
#include "formats/tomography/headings.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 96 };

/* Lists are words with a blank on either side of each. */
static const struct {
    const char *spellings;
    unit means;
} units[] = {{" s sec secs second seconds ", {UNIT_TIME, 1, "s"}},
             {" ms msec msecs millisec millisecond milliseconds ", {UNIT_TIME, 1e-3, "ms"}},
             {" us usec usecs mus microsec microsecond microseconds ", {UNIT_TIME, 1e-6, "us"}},
             {" ns nsec nanosec nanosecond nanoseconds ", {UNIT_TIME, 1e-9, "ns"}},
             {" ps psec picosecond picoseconds ", {UNIT_TIME, 1e-12, "ps"}},
             {" m metre metres meter meters ", {UNIT_LENGTH, 1, "m"}},
             {" km kilometre kilometres kilometer kilometers ", {UNIT_LENGTH, 1e3, "km"}},
             {" cm centimetre centimetres centimeter centimeters ", {UNIT_LENGTH, 1e-2, "cm"}},
             {" mm millimetre millimetres millimeter millimeters ", {UNIT_LENGTH, 1e-3, "mm"}},
             {" um micron microns ", {UNIT_LENGTH, 1e-6, "um"}},
             {" ft foot feet ", {UNIT_LENGTH, 0.3048, "ft"}},
             {" in inch inches ", {UNIT_LENGTH, 0.0254, "in"}},
             {" db decibel decibels ", {UNIT_UNKNOWN, 1, "dB"}},
             {" np neper nepers ", {UNIT_UNKNOWN, 1, "Np"}},
             {" % pct perc percent percentage ", {UNIT_SHARE, 1e-2, "%"}},
             {" rel relative frac fraction ", {UNIT_SHARE, 1, "relative"}}};

static const char *const ends[] = {
    " s src sou source shot sht e emitter tx transmitter trans sender start from ",
    " r g rec rcv recv rcvr receiver geo geophone group rx station detector end to "};
static const char *const axes[] = {" x posx xpos east easting ", " y posy ypos north northing ",
                                   " z posz zpos depth elev elevation height "};
static const char numbers[] = " id no nr num number index idx ";
static const char times[] = " t tt time times traveltime traveltimes ttime tof timeofflight ";
static const char vague_times[] =
    " pick picks picktime pickedtime tpick timepick arrival arrivaltime firstarrival "
    "firstarrivaltime firstbreak fb fbp tobs ttobs obstime observedtime dobs dt transittime ";
static const char sums[] = " attenuation att atten loss integral lineintegral sum ";
static const char vague_sums[] = " value data ";
static const char errors[] = " err errs error errors sigma std stdev stddev sd stderr unc uncert "
                             "uncertainty standarddeviation standarderror ";
static const char error_subjects[] = " t tt time traveltime tof pick picking d data abs ";
static const char flags[] = " valid isvalid use used ok good active ";

static bool is_listed(const char *list, const char *word, size_t length) {
    char framed[LONGEST_NAME + 3];
    snprintf(framed, sizeof framed, " %.*s ", (int)length, word);
    return length > 0 && strstr(list, framed) != NULL;
}

static bool is_one_of(const char *list, const char *word) {
    return is_listed(list, word, strlen(word));
}

/* Whether a word is one from each list, in either order. */
static bool is_compound(const char *word, const char *first, const char *second) {
    for (size_t cut = 1; cut < strlen(word); cut++)
        if ((is_listed(first, word, cut) && is_one_of(second, word + cut)) ||
            (is_listed(second, word, cut) && is_one_of(first, word + cut)))
            return true;
    return false;
}

/* Small letters, digits and %, with u for a micro sign in UTF-8 or Latin-1, or a Greek mu. */
static void reduce_to_word(gpuspk_span text, char word[LONGEST_NAME]) {
    int length = 0;
    for (const char *at = text.begin; at < text.end && length < LONGEST_NAME - 1; at++) {
        const unsigned char letter = (unsigned char)*at;
        if (letter == 0xB5 || letter == 0xBC)
            word[length++] = 'u';
        else if (letter < 128 && (isalnum(letter) || letter == '%'))
            word[length++] = (char)tolower(letter);
    }
    word[length] = 0;
}

static unit unit_of_word(const char *word) {
    for (int i = 0; i < GPUSPK_COUNT(units); i++)
        if (is_one_of(units[i].spellings, word))
            return units[i].means;
    unit other = {*word ? UNIT_UNKNOWN : UNIT_NONE, 1, ""};
    snprintf(other.name, sizeof other.name, "%.15s", word);
    return other;
}

static unit parse_unit(gpuspk_span text) {
    char word[LONGEST_NAME];
    reduce_to_word(text, word);
    const unit whole = unit_of_word(word);
    if (whole.kind != UNIT_UNKNOWN || strncmp(word, "in", 2) != 0)
        return whole;
    return unit_of_word(word + 2); /* "(in ms)" */
}

unit unit_named(const char *name) {
    return parse_unit((gpuspk_span){name, name + strlen(name)});
}

static bool is_error_word(const char *word) {
    return is_one_of(errors, word) || is_compound(word, errors, error_subjects) ||
           is_compound(word, errors, errors);
}

static heading heading_of_word(const char *word) {
    for (int axis = 0; axis < 3; axis++) {
        if (is_one_of(axes[axis], word))
            return (heading){.means = (meaning)(MEANS_X + axis), .vague = word[1] != 0};
        for (int end = 0; end < 2; end++)
            if (is_compound(word, ends[end], axes[axis]) ||
                is_compound(word, end ? " 2 " : " 1 t ", axes[axis]))
                return (heading){.means = (meaning)((end ? MEANS_RECEIVER_X : MEANS_SHOT_X) + axis),
                                 .vague = !strchr("xyz", word[strlen(word) - 1]) ||
                                          is_one_of(" tx rx ", word) || isdigit(word[1])};
    }
    for (int end = 0; end < 2; end++)
        if (is_one_of(ends[end], word) || is_compound(word, ends[end], numbers))
            return (heading){.means = end ? MEANS_RECEIVER : MEANS_SHOT};
    if (is_one_of(numbers, word) || is_one_of(" sensor element ", word) ||
        is_compound(word, " sensor element ", numbers))
        return (heading){.means = MEANS_NUMBER};
    if (is_error_word(word))
        return (heading){.means = MEANS_ERROR, .vague = !strstr(word, "err")};
    if (is_one_of(times, word) || is_one_of(vague_times, word) ||
        is_compound(word, times, " data obs observed measured "))
        return (heading){.means = MEANS_TIME, .vague = !is_one_of(times, word)};
    if (is_one_of(sums, word) || is_one_of(vague_sums, word) || is_compound(word, sums, " db np "))
        return (heading){.means = MEANS_SUM, .vague = is_one_of(vague_sums, word)};
    return (heading){.means = is_one_of(flags, word) ? MEANS_VALID : MEANS_NOTHING};
}

static bool takes_unit(meaning means, unit_kind kind) {
    return means < MEANS_SHOT     ? kind == UNIT_LENGTH
           : means == MEANS_ERROR ? kind == UNIT_TIME || kind == UNIT_SHARE
                                  : means == MEANS_TIME && kind == UNIT_TIME;
}

/* A unit with no brackets: "time_ms", "t in ms" and "err%", or in front as in "rel_err". */
static heading heading_with_joined_unit(const char *word) {
    char name[LONGEST_NAME];
    const size_t length = strlen(word);
    for (size_t cut = 1; cut < length; cut++) {
        snprintf(name, sizeof name, "%.*s", (int)cut, word);
        heading found = heading_of_word(name);
        found.in = parse_unit((gpuspk_span){word + cut, word + length});
        if (takes_unit(found.means, found.in.kind))
            return found;
        if (unit_of_word(name).kind == UNIT_SHARE && is_error_word(word + cut))
            return (heading){.means = MEANS_ERROR, .in = unit_of_word(name)};
    }
    return (heading){.means = MEANS_NOTHING};
}

static const char *first_of(gpuspk_span text, const char *letters) {
    while (text.begin < text.end && !(*text.begin && strchr(letters, *text.begin)))
        text.begin++;
    return text.begin;
}

/* Whether the last letter stands alone, which tells "time_s" and "err s" from plurals. */
static bool ends_in_a_lone_letter(gpuspk_span text) {
    while (text.end > text.begin && !isalnum((unsigned char)text.end[-1]))
        text.end--;
    return text.end - text.begin > 2 && text.end[-2] && strchr("_ -.", text.end[-2]);
}

heading parse_heading(gpuspk_span name) {
    const char *bracket = first_of(name, "([{/");
    char word[LONGEST_NAME];
    reduce_to_word((gpuspk_span){name.begin, bracket}, word);
    heading found = heading_of_word(word);
    const heading joined = heading_with_joined_unit(word);
    if (found.means == MEANS_NOTHING ||
        (joined.means == found.means && ends_in_a_lone_letter((gpuspk_span){name.begin, bracket})))
        found = joined;
    found.is_depth = found.means < MEANS_SHOT && strstr(word, "depth");
    /* Of several brackets, as in "std(data) [ms]", a known unit wins. */
    while (bracket < name.end) {
        const char *next = first_of((gpuspk_span){bracket + 1, name.end}, "([{");
        const unit inside = parse_unit((gpuspk_span){bracket + 1, next});
        if (found.in.kind == UNIT_NONE ||
            (found.in.kind == UNIT_UNKNOWN && inside.kind != UNIT_NONE))
            found.in = inside;
        bracket = next;
    }
    return found;
}
