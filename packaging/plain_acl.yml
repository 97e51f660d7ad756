# Who may do what while aclEnable=true. Changes take effect within a second or two.
# Keep this file unreadable to other users. The manual's access-control.md has all its keys.

# These addresses may do everything, with no account.
globalWhiteRemoteAddresses:
#  - 10.0.3.{11,12}

accounts:
  - accessKey: operator
    # The server does not start until this has a value. `openssl rand -hex 16` makes one.
    secretKey:
    admin: true

#  - accessKey: billing
#    secretKey:
#    defaultTopicPerm: DENY
#    defaultGroupPerm: DENY
#    topicPerms:
#      - orders=SUB
#      - invoices=PUB|SUB
#    groupPerms:
#      - billing=SUB
