/* The man pages: one for ramjet, and one for each of its commands with all that is below it. */
#include <ctype.h>
#include <stdio.h>

#include "cli/admin.h"
#include "cli/help.h"

static void put_text(rj_str text)
{
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (c == '.' && (i == 0 || text.data[i - 1] == '\n'))
            fputs("\\&", stdout);
        const char *escape = c == '\\'   ? "\\e"
                             : c == '-'  ? "\\-"
                             : c == '\'' ? "\\(aq"
                             : c == '~'  ? "\\(ti"
                                         : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(c);
    }
}

/* `macros` goes out as it is. */
static void put(const char *macros, const char *text)
{
    fputs(macros, stdout);
    put_text(rj_str_of(text));
}

/* An empty line parts paragraphs, and one that is indented keeps its lines. */
static void put_paragraphs(const char *text)
{
    for (rj_str rest = rj_str_of(text), paragraph;
         text && rj_str_split(&rest, RJ_STR("\n\n"), &paragraph);) {
        bool literal = rj_str_starts_with(paragraph, RJ_STR("  "));
        fputs(literal ? ".PP\n.EX\n" : ".PP\n", stdout);
        if (!rest.data && paragraph.size > 0) /* The last has its newline. */
            paragraph.size--;
        put_text(paragraph);
        fputs(literal ? "\n.EE\n" : "\n", stdout);
    }
}

static void put_flags(const struct rj_cli_flag *const *flags)
{
    for (; flags && *flags; flags++) {
        const struct rj_cli_flag *flag = *flags;
        fputs(".TP\n", stdout);
        if (flag->letter)
            printf("\\fB\\-%c\\fR, ", flag->letter);
        put("\\fB\\-\\-", flag->name);
        if (flag->value)
            put("\\fR \\fI", flag->value);
        put("\\fR\n", flag->help);
        puts(".");
    }
}

static void put_usage(const struct rj_cli_command *group, const struct rj_cli_command *command)
{
    printf("\\fBramjet %s%s%s\\fR [\\fIFLAGS\\fR]", group ? group->name : "", group ? " " : "",
           command->name);
    if (command->operands)
        put(" \\fI", command->operands);
    puts("\\fR");
}

static void put_section(const char *heading, const char *text)
{
    if (!text)
        return;
    printf(".SH %s\n", heading);
    put_paragraphs(text);
}

static void put_root(const struct rj_cli_command *root)
{
    puts("\\fBramjet\\fR \\fICOMMAND\\fR [\\fIFLAGS\\fR] [\\fIARGUMENT\\fR...]");
    put_section("DESCRIPTION", root->description);
    puts(".SH COMMANDS");
    for (const struct rj_cli_command *const *child = root->children; *child; child++) {
        printf(".TP\n.BR ramjet\\-%s (1)\n", (*child)->name);
        put("", (*child)->summary);
        puts(".");
    }
    puts(".SH FLAGS\nAll commands but \\fBstore\\fR take these.");
    put_flags(rj_cli_cluster_flags);
}

static void put_group(const struct rj_cli_command *group)
{
    for (const struct rj_cli_command *const *child = group->children; *child; child++) {
        if (child != group->children)
            puts(".br");
        put_usage(group, *child);
    }
    put_section("DESCRIPTION", group->description);
    puts(".SH COMMANDS");
    for (const struct rj_cli_command *const *each = group->children; *each; each++) {
        const struct rj_cli_command *child = *each;
        printf(".SS \"%s%s%s\"\n", child->name, child->alias ? ", " : "",
               child->alias ? child->alias : "");
        put("", child->summary);
        puts(".");
        put_paragraphs(child->description);
        put_flags(child->flags);
        put_paragraphs(child->examples);
    }
}

static void put_single(const struct rj_cli_command *command)
{
    put_usage(NULL, command);
    put_section("DESCRIPTION", command->description);
    puts(".SH FLAGS");
    put_flags(command->flags);
}

void rj_cli_print_man_page(const struct rj_cli_command *root, const struct rj_cli_command *command)
{
    char name[64];
    snprintf(name, sizeof name, command == root ? "%s" : "ramjet-%s", command->name);
    fputs(".TH ", stdout);
    for (const char *at = name; *at; at++)
        putchar(toupper((unsigned char)*at));
    puts(" 1 \"\" \"Ramjet " PACKAGE_VERSION "\" \"Ramjet Manual\"\n.nh\n.ad l");
    put(".SH NAME\n", name);
    put(" \\- ", command->summary);
    puts("\n.SH SYNOPSIS");
    if (command == root)
        put_root(root);
    else if (command->children)
        put_group(command);
    else
        put_single(command);
    put_section("EXAMPLES", command->examples);
    if (command != root)
        puts(".SH \"SEE ALSO\"\n.BR ramjet (1),\nfor the exit status and what commands share.");
}
