/* An intrusive circular list. A head and a member are the same type; a member that is in no
 * list points at itself, so removing it twice is harmless. */
#ifndef RJ_COMMON_LIST_H
#define RJ_COMMON_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct rj_list {
    struct rj_list *next, *prev;
} rj_list;

#define RJ_CONTAINER(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Declares `item` and visits each member. The body may remove `item`, but no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` are names. */
#define RJ_LIST_EACH(type, item, head, member)                                                 \
    for (type *item = rj_list_owner((head)->next, head, offsetof(type, member)), *item##_next; \
         item &&                                                                               \
         (item##_next = rj_list_owner(item->member.next, head, offsetof(type, member)), 1);    \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The first member, or NULL. */
#define RJ_LIST_FIRST(type, head, member) \
    ((type *)rj_list_owner((head)->next, head, offsetof(type, member)))

static inline void *rj_list_owner(rj_list *member, const rj_list *head, size_t member_offset)
{
    return member == head ? NULL : (char *)member - member_offset;
}

static inline void rj_list_init(rj_list *list)
{
    list->next = list->prev = list;
}

static inline bool rj_list_empty(const rj_list *list)
{
    return list->next == list;
}

static inline void rj_list_remove(rj_list *member)
{
    member->prev->next = member->next;
    member->next->prev = member->prev;
    rj_list_init(member);
}

static inline void rj_list_append(rj_list *head, rj_list *member)
{
    member->prev = head->prev;
    member->next = head;
    head->prev->next = member;
    head->prev = member;
}

/* Takes `member` out of whatever list it is in and puts it last in `head`. */
static inline void rj_list_move(rj_list *head, rj_list *member)
{
    rj_list_remove(member);
    rj_list_append(head, member);
}

/* Moves all members of `from` to the end of `head`. */
static inline void rj_list_take_all(rj_list *head, rj_list *from)
{
    if (rj_list_empty(from))
        return;
    from->next->prev = head->prev;
    head->prev->next = from->next;
    from->prev->next = head;
    head->prev = from->prev;
    rj_list_init(from);
}

#endif
