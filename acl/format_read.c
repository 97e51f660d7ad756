/* Apache passes over what it does not understand. Here that is an error: a misspelt topicPerms
 * would drop its DENY lines. */
#include <yaml.h>

#include "acl/format.h"

enum {
    DEPTH_MAX = 8,
    ANCHORS_MAX = 256,    /* libyaml searches them one by one. */
    ENTRIES_MAX = 100000, /* Counted as they are used, so aliases multiply nothing. */
    NODES_MAX = 3 * ENTRIES_MAX,
    GLOBAL_RANGES_MAX = 4096, /* Each request is compared with them all. */
};

enum top_key { ACCOUNTS, GLOBAL_ADDRESSES, DATA_VERSION, TOP_KEY_COUNT };
static const char *const top_keys[] = {"accounts", "globalWhiteRemoteAddresses", "dataVersion",
                                       NULL};

/* The last two pairs are in the order of enum rj_scope. */
enum account_key {
    KEY,
    SECRET,
    ADDRESS,
    ADMIN,
    DEFAULTS,
    LISTS = DEFAULTS + 2,
    ACCOUNT_KEY_COUNT = LISTS + 2
};
static const char *const account_keys[] = {"accessKey",  "secretKey",        "whiteRemoteAddress",
                                           "admin",      "defaultTopicPerm", "defaultGroupPerm",
                                           "topicPerms", "groupPerms",       NULL};

struct reader {
    yaml_document_t document;
    struct rj_rules *rules;
    size_t file_index;
    size_t line; /* From 0, of what was looked at last. */
    rj_error *err;
};

static yaml_node_t *visit(struct reader *reader, yaml_node_t *node)
{
    if (node)
        reader->line = node->start_mark.line;
    return node;
}

static yaml_node_t *node_at(struct reader *reader, int index)
{
    return visit(reader, yaml_document_get_node(&reader->document, index));
}

static rj_str text_of(const yaml_node_t *scalar)
{
    return (rj_str){(char *)scalar->data.scalar.value, scalar->data.scalar.length};
}

static bool is_one_of(rj_str text, const char *words)
{
    for (rj_str rest = rj_str_of(words), word; rj_str_split(&rest, RJ_STR(" "), &word);) {
        if (text.data && rj_str_equal_in_any_case(text, word))
            return true;
    }
    return false;
}

static bool is_null(const yaml_node_t *node)
{
    return !node ||
           (node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
            (text_of(node).size == 0 || is_one_of(text_of(node), "~ null")));
}

static rj_status read_text(struct reader *reader, yaml_node_t *node, const char *what, rj_str *out)
{
    *out = RJ_NO_STR;
    if (is_null(visit(reader, node)))
        return RJ_OK;
    if (node->type != YAML_SCALAR_NODE)
        return rj_error_set(reader->err, RJ_EINVAL, "%s must be a single text", what);
    *out = text_of(node);
    return RJ_OK;
}

static rj_status refuse_key(struct reader *reader, const char *const *keys)
{
    rj_buf known = {0};
    for (size_t i = 0; keys[i]; i++)
        rj_buf_printf(&known, "%s%s", i > 0 ? ", " : "", keys[i]);
    rj_error_format(reader->err, "the key is unknown or wrongly indented; here it may be %.*s",
                    RJ_SHOW(rj_buf_str(&known)));
    rj_buf_free(&known);
    return RJ_EINVAL;
}

/* Fills in those of `values` that are NULL, from the mapping and then from what "<<" merges in. */
static rj_status read_mapping(struct reader *reader, yaml_node_t *node, const char *const *keys,
                              yaml_node_t **values)
{
    for (int depth = 0; node; depth++) {
        if (visit(reader, node)->type != YAML_MAPPING_NODE)
            return rj_error_set(reader->err, RJ_EINVAL,
                                "keys such as \"%s: \" are expected, with a blank after the colon",
                                keys[0]);
        if (depth == DEPTH_MAX)
            return rj_error_set(reader->err, RJ_ETOOBIG, "more than %d merges in a row", DEPTH_MAX);
        yaml_node_t *merged = NULL;
        unsigned seen = 0;
        for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
             pair < node->data.mapping.pairs.top; pair++) {
            yaml_node_t *value = node_at(reader, pair->value);
            rj_str key;
            RJ_TRY(read_text(reader, node_at(reader, pair->key), "a key", &key));
            if (!merged && rj_str_equal(key, RJ_STR("<<"))) {
                merged = value;
                continue;
            }
            size_t i = 0;
            while (keys[i] && !rj_str_equal(key, rj_str_of(keys[i])))
                i++;
            if (!keys[i])
                return refuse_key(reader, keys);
            if (seen & 1U << i)
                return rj_error_set(reader->err, RJ_EINVAL, "%s is given twice", keys[i]);
            seen |= 1U << i;
            values[i] = values[i] ? values[i] : value;
        }
        node = merged;
    }
    return RJ_OK;
}

static rj_status count_entries(struct reader *reader, size_t count)
{
    if ((reader->rules->entry_count += count) <= ENTRIES_MAX)
        return RJ_OK;
    return rj_error_set(reader->err, RJ_ETOOBIG,
                        "there are more than %d accounts, permissions and addresses", ENTRIES_MAX);
}

typedef rj_status item_reader(struct reader *reader, yaml_node_t *item, void *context);

static rj_status read_list(struct reader *reader, yaml_node_t *node, const char *what,
                           item_reader *read_item, void *context)
{
    if (!node || is_null(visit(reader, node)))
        return RJ_OK;
    if (node->type != YAML_SEQUENCE_NODE)
        return rj_error_set(reader->err, RJ_EINVAL,
                            "%s must be a list, with \"- \" before each item", what);
    for (yaml_node_item_t *index = node->data.sequence.items.start;
         index < node->data.sequence.items.top; index++) {
        yaml_node_t *item = node_at(reader, *index);
        RJ_TRY(count_entries(reader, 1));
        if (!is_null(item))
            RJ_TRY(read_item(reader, item, context));
    }
    return RJ_OK;
}

static rj_status read_addresses(struct reader *reader, yaml_node_t *node,
                                struct rj_allow_list *list)
{
    rj_str pattern;
    size_t count_before = rj_allow_list_count(list);
    RJ_TRY(read_text(reader, node, "an address pattern", &pattern));
    RJ_TRY(rj_allow_list_add(list, pattern, reader->err));
    size_t added = rj_allow_list_count(list) - count_before;
    return count_entries(reader, added > 0 ? added - 1 : 0);
}

static rj_status read_global_addresses(struct reader *reader, yaml_node_t *item, void *list)
{
    RJ_TRY(read_addresses(reader, item, list));
    if (rj_allow_list_count(list) <= GLOBAL_RANGES_MAX)
        return RJ_OK;
    return rj_error_set(reader->err, RJ_ETOOBIG, "%s has more than %d addresses and ranges",
                        top_keys[GLOBAL_ADDRESSES], GLOBAL_RANGES_MAX);
}

static rj_status parse_rights(rj_str text, int *rights, rj_error *err)
{
    static const struct {
        const char *word;
        int rights;
    } words[] = {{"DENY", 0},
                 {"PUB", RJ_RIGHT_PUB},
                 {"SUB", RJ_RIGHT_SUB},
                 {"PUB|SUB", RJ_RIGHT_PUB | RJ_RIGHT_SUB},
                 {"SUB|PUB", RJ_RIGHT_PUB | RJ_RIGHT_SUB}};
    for (size_t i = 0; i < RJ_COUNT(words); i++) {
        *rights = words[i].rights;
        if (rj_str_equal(rj_str_trim(text), rj_str_of(words[i].word)))
            return RJ_OK;
    }
    return rj_error_set(err, RJ_EINVAL, "a permission must be DENY, PUB, SUB or PUB|SUB");
}

struct scope_of_account {
    struct rj_account *account;
    enum rj_scope scope;
};

static rj_status read_permission(struct reader *reader, yaml_node_t *item, void *context)
{
    const struct scope_of_account *of = context;
    rj_str text = item->type == YAML_SCALAR_NODE ? text_of(item) : RJ_NO_STR, name = RJ_NO_STR;
    rj_str_split(&text, RJ_STR("="), &name);
    if (!text.data)
        return rj_error_set(reader->err, RJ_EINVAL, "an item of %s must be like NAME=SUB",
                            account_keys[LISTS + of->scope]);
    name = rj_str_trim(name);
    int rights;
    RJ_TRY(parse_rights(text, &rights, reader->err));
    const struct rj_permission *earlier = rj_account_permission(of->account, of->scope, name);
    if (earlier && earlier->rights != rights)
        return rj_error_set(reader->err, RJ_EINVAL,
                            "an earlier item gives this name another permission; for both, write "
                            "PUB|SUB");
    return rj_account_permit(of->account, of->scope, name, rights, reader->err);
}

static rj_status read_scope(struct reader *reader, yaml_node_t **values, struct scope_of_account of)
{
    rj_str text;
    size_t usual = DEFAULTS + of.scope, list = LISTS + of.scope;
    RJ_TRY(read_text(reader, values[usual], account_keys[usual], &text));
    if (text.size > 0)
        RJ_TRY(parse_rights(text, &of.account->default_rights[of.scope], reader->err));
    return read_list(reader, values[list], account_keys[list], read_permission, &of);
}

static rj_status read_account(struct reader *reader, yaml_node_t *item, void *context)
{
    (void)context;
    yaml_node_t *values[ACCOUNT_KEY_COUNT] = {0};
    RJ_TRY(read_mapping(reader, item, account_keys, values));
    rj_str text;
    struct rj_account *account;
    visit(reader, item);
    RJ_TRY(read_text(reader, values[KEY], account_keys[KEY], &text));
    RJ_TRY(rj_rules_add_account(reader->rules, text, &account, reader->err));
    account->file_index = reader->file_index;
    RJ_TRY(read_text(reader, values[SECRET], account_keys[SECRET], &text));
    RJ_TRY(rj_account_set_secret(account, text, reader->err));
    RJ_TRY(read_addresses(reader, values[ADDRESS], &account->addresses));
    RJ_TRY(read_text(reader, values[ADMIN], account_keys[ADMIN], &text));
    account->is_admin = is_one_of(text, "true yes on");
    if (!account->is_admin && text.size > 0 && !is_one_of(text, "false no off"))
        return rj_error_set(reader->err, RJ_EINVAL, "admin must be true or false");
    for (enum rj_scope scope = 0; scope < RJ_SCOPE_COUNT; scope++)
        RJ_TRY(read_scope(reader, values, (struct scope_of_account){account, scope}));
    return RJ_OK;
}

static rj_status read_document(struct reader *reader)
{
    yaml_node_t *root = yaml_document_get_root_node(&reader->document);
    yaml_node_t *values[TOP_KEY_COUNT] = {0};
    if (is_null(root))
        return RJ_OK;
    RJ_TRY(read_mapping(reader, root, top_keys, values));
    RJ_TRY(read_list(reader, values[GLOBAL_ADDRESSES], top_keys[GLOBAL_ADDRESSES],
                     read_global_addresses, &reader->rules->addresses));
    return read_list(reader, values[ACCOUNTS], top_keys[ACCOUNTS], read_account, NULL);
}

/* libyaml's problems are constant texts. */
static rj_status refuse_syntax(struct reader *reader, const yaml_parser_t *parser, rj_str text)
{
    if (parser->error == YAML_MEMORY_ERROR)
        return rj_error_nomem(reader->err);
    if (parser->error == YAML_READER_ERROR) {
        reader->line = 0;
        for (size_t i = 0; i < RJ_MIN(parser->problem_offset, text.size); i++)
            reader->line += text.data[i] == '\n';
        return rj_error_set(reader->err, RJ_EINVAL, "%s; save the file as UTF-8", parser->problem);
    }
    reader->line = parser->problem_mark.line;
    if (!parser->context)
        return rj_error_set(reader->err, RJ_EINVAL, "bad YAML: %s", parser->problem);
    return rj_error_set(reader->err, RJ_EINVAL, "bad YAML: %s, %s from line %zu", parser->problem,
                        parser->context, parser->context_mark.line + 1);
}

/* libyaml has no limits of its own, so a first pass goes by tokens and builds nothing. */
static rj_status check_limits(struct reader *reader, yaml_parser_t *parser, rj_str text)
{
    int depth = 0, anchors = 0, nodes = 0;
    for (yaml_token_type_t type = YAML_NO_TOKEN; type != YAML_STREAM_END_TOKEN;) {
        yaml_token_t token;
        if (!yaml_parser_scan(parser, &token))
            return refuse_syntax(reader, parser, text);
        type = token.type;
        reader->line = token.start_mark.line;
        yaml_token_delete(&token);
        depth += type == YAML_BLOCK_SEQUENCE_START_TOKEN ||
                 type == YAML_BLOCK_MAPPING_START_TOKEN || type == YAML_FLOW_SEQUENCE_START_TOKEN ||
                 type == YAML_FLOW_MAPPING_START_TOKEN;
        depth -=
            depth > 0 && (type == YAML_BLOCK_END_TOKEN || type == YAML_FLOW_SEQUENCE_END_TOKEN ||
                          type == YAML_FLOW_MAPPING_END_TOKEN);
        anchors += type == YAML_ANCHOR_TOKEN || type == YAML_TAG_DIRECTIVE_TOKEN;
        nodes += type == YAML_KEY_TOKEN || type == YAML_BLOCK_ENTRY_TOKEN ||
                 type == YAML_FLOW_ENTRY_TOKEN;
        if (depth > DEPTH_MAX || anchors > ANCHORS_MAX || nodes > NODES_MAX)
            return rj_error_set(reader->err, RJ_ETOOBIG,
                                "a file may have %d levels, %d anchors and %d keys and items",
                                DEPTH_MAX, ANCHORS_MAX, NODES_MAX);
    }
    return RJ_OK;
}

static rj_status read_documents(struct reader *reader, yaml_parser_t *parser, rj_str text)
{
    for (bool has_more = true; has_more;) {
        if (!yaml_parser_load(parser, &reader->document))
            return refuse_syntax(reader, parser, text);
        has_more = yaml_document_get_root_node(&reader->document);
        rj_status rc = read_document(reader);
        yaml_document_delete(&reader->document);
        RJ_TRY(rc);
    }
    return RJ_OK;
}

/* These are hard to see, and YAML may stumble only on the line after them. */
static void name_lookalike(const struct reader *reader, rj_str text)
{
    static const struct {
        const char *bytes, *name;
    } lookalikes[] = {
        {"\t", "a tab"}, {"\u00A0", "a no-break space"}, {"\uFF1A", "a full-width colon"}};
    rj_str line;
    for (size_t number = 0; number <= reader->line && rj_str_split(&text, RJ_STR("\n"), &line);
         number++) {
        for (size_t i = 0; number + 1 >= reader->line && i < RJ_COUNT(lookalikes); i++) {
            if (!memmem(line.data, line.size, lookalikes[i].bytes, strlen(lookalikes[i].bytes)))
                continue;
            rj_error cause = *reader->err;
            rj_error_format(reader->err, "%s; line %zu has %s", cause.text, number + 1,
                            lookalikes[i].name);
            return;
        }
    }
}

static rj_status make_pass(struct reader *reader, rj_str text,
                           rj_status (*pass)(struct reader *, yaml_parser_t *, rj_str))
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return rj_error_nomem(reader->err);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.size);
    rj_status rc = pass(reader, &parser, text);
    yaml_parser_delete(&parser);
    if (rc == RJ_OK)
        return RJ_OK;
    name_lookalike(reader, text);
    return rj_error_wrap(reader->err, rc, "line %zu", reader->line + 1);
}

rj_status rj_rules_read(struct rj_rules *rules, rj_str text, size_t file_index, rj_error *err)
{
    struct reader reader = {.rules = rules, .file_index = file_index, .err = err};
    if (text.size == 0)
        return RJ_OK;
    RJ_TRY(make_pass(&reader, text, check_limits));
    return make_pass(&reader, text, read_documents);
}
