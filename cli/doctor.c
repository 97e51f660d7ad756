#include "cli/doctor.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/report.h"

enum { LABEL_WIDTH = 9, LINE_WIDTH = 80 };

static const struct rj_cli_flag topic_flag = {"topic", 't', "TOPIC",
                                              "Also examine this topic's route; may be repeated"};
static const struct rj_cli_flag group_flag = {"group", 'g', "GROUP", "Examine only this group"};

/* Goes on from the label's column, and breaks lines at blanks, but not within a command. */
static void print_wrapped(const char *text)
{
    for (size_t column = LABEL_WIDTH; *text;) {
        size_t size = 0;
        for (bool in_command = false; text[size] && (in_command || text[size] != ' '); size++)
            in_command = text[size] == '"' ? strncmp(text + size, "\"ramjet", 7) == 0 : in_command;
        if (column > LABEL_WIDTH && column + 1 + size > LINE_WIDTH) {
            printf("\n%*s", LABEL_WIDTH, "");
            column = LABEL_WIDTH;
        } else if (column > LABEL_WIDTH) {
            column += (size_t)printf(" ");
        }
        rj_print_escaped(stdout, (rj_str){text, size});
        column += size;
        text += size + (text[size] == ' ');
    }
    putchar('\n');
}

static void print_label(const char *label, int colour)
{
    const char *unwanted = getenv("NO_COLOR");
    if (isatty(STDOUT_FILENO) && !(unwanted && *unwanted))
        printf("\033[%dm%-*s\033[0m", colour, LABEL_WIDTH, label);
    else
        printf("%-*s", LABEL_WIDTH, label);
}

void rj_doctor_tell(struct rj_doctor *doctor, enum rj_verdict verdict, const char *check,
                    const char *remedy, const char *format, ...)
{
    enum { BOLD = 1, RED = 31, GREEN = 32, YELLOW = 33 };
    static const char *const labels[] = {"ok", "warning", "problem"};
    static const int colours[] = {GREEN, YELLOW, RED};
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    json_t *finding = json_pack("{ss,ss,so,so*}", "status", labels[verdict], "check", check, "text",
                                rj_json_text(text), "remedy", remedy ? rj_json_text(remedy) : NULL);
    size_t i;
    json_t *earlier;
    json_array_foreach (doctor->findings, i, earlier) {
        if (json_equal(earlier, finding)) { /* Another broker has seen the same. */
            json_decref(finding);
            return;
        }
    }
    json_array_append_new(doctor->findings, finding);
    doctor->problem_count += verdict == RJ_ILL;
    if (doctor->admin->json)
        return;
    print_label(labels[verdict], colours[verdict]);
    print_wrapped(text);
    if (remedy) {
        print_label("  remedy", BOLD);
        print_wrapped(remedy);
    }
    fflush(stdout);
}

static rj_status examine(struct rj_doctor *doctor)
{
    struct rj_admin *admin = doctor->admin;
    if (!rj_examine_name_servers(doctor))
        return RJ_OK;
    RJ_TRY(rj_examine_brokers(doctor));
    int at = 0;
    for (const char *topic; (topic = rj_cli_next_value(admin->call, &topic_flag, &at));)
        RJ_TRY(rj_examine_topic(doctor, topic));
    return rj_examine_groups(doctor, rj_flag(admin, &group_flag));
}

static rj_status consult(struct rj_admin *admin)
{
    int at = 0;
    for (const char *topic; (topic = rj_cli_next_value(admin->call, &topic_flag, &at));)
        RJ_TRY(rj_check_name(admin, "topic", topic));
    if (rj_flag(admin, &group_flag))
        RJ_TRY(rj_check_name(admin, "group", rj_flag(admin, &group_flag)));
    struct rj_doctor doctor = {.admin = admin, .findings = rj_keep_json(admin, json_array())};
    admin->expects_silence = true;
    if (examine(&doctor) != RJ_OK)
        rj_doctor_tell(&doctor, RJ_ILL, "unfinished", "Mend that, and run the doctor again.",
                       "The examination could not go on: %s.", admin->err->text);
    admin->troubled = doctor.problem_count > 0;
    if (admin->json)
        rj_print_json(doctor.findings);
    else if (admin->troubled)
        printf("\nFound %s.\n", rj_counted(admin, doctor.problem_count, "problem"));
    else
        printf("\nFound no problem.%s\n",
               rj_flag(admin, &topic_flag) ? ""
                                           : " If a client says \"No route info\", add --topic.");
    return RJ_OK;
}

const struct rj_cli_command rj_cli_doctor = {
    .name = "doctor",
    .summary = "Find out why clients cannot send or consume, and what to do",
    .ask = consult,
    .flags = RJ_CLI_FLAGS(&topic_flag, &group_flag),
    .description =
        "Run it where the client runs, with the client's name servers. It explains \"No\n"
        "route info\", brokers that advertise an address out of reach, full disks,\n"
        "members of a group that subscribe differently, and members that share a client\n"
        "id. It changes nothing. Exits with 1 if it finds a problem.\n",
    .examples = "  ramjet doctor\n"
                "  ramjet doctor -n mq.example.com --topic orders --group billing\n",
};
