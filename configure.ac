AC_INIT([Ramjet], [0.1.0], [], [ramjet])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_SRCDIR([include/ramjet/store.h])
AM_INIT_AUTOMAKE([foreign serial-tests subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CHECK_TOOLS([CC], [gcc cc clang])
AS_IF([test -z "$CC"], [AC_MSG_ERROR([a C compiler is missing. On Debian: apt install gcc libc6-dev])])
AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing. On Debian: apt install pkg-config])])

dnl Everything that is missing is named in one message.
missing=
AC_DEFUN([RJ_NEED_MODULE], [PKG_CHECK_MODULES([$1], [$2], [], [missing="$missing $3"])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing. On Debian: apt install pkg-config])])
RJ_NEED_MODULE([LMDB], [lmdb], [liblmdb-dev])
RJ_NEED_MODULE([ISAL], [libisal], [libisal-dev])
RJ_NEED_MODULE([JANSSON], [jansson >= 2.14], [libjansson-dev])
RJ_NEED_MODULE([ZLIB], [zlib], [zlib1g-dev])
RJ_NEED_MODULE([LZ4], [liblz4], [liblz4-dev])
RJ_NEED_MODULE([ZSTD], [libzstd], [libzstd-dev])
RJ_NEED_MODULE([CRYPTO], [libcrypto], [libssl-dev])
RJ_NEED_MODULE([SSL], [libssl >= 3], [libssl-dev])
RJ_NEED_MODULE([YAML], [yaml-0.1 >= 0.2], [libyaml-dev])
RJ_NEED_MODULE([MHD], [libmicrohttpd >= 0.9.74], [libmicrohttpd-dev])
RJ_NEED_MODULE([SYSTEMD], [libsystemd], [libsystemd-dev])
AC_ARG_WITH([etcd], [AS_HELP_STRING([--without-etcd], [leave out automatic failover, and so libcurl])])
AS_IF([test "$with_etcd" != no], [RJ_NEED_MODULE([CURL], [libcurl], [libcurl4-openssl-dev])])
AM_CONDITIONAL([WITH_ETCD], [test "$with_etcd" != no])
AC_CHECK_HEADER([uthash.h], [], [missing="$missing uthash-dev"])
AC_CHECK_LIB([ev], [ev_run], [AC_SUBST([EV_LIBS], [-lev])], [missing="$missing libev-dev"])
AC_CHECK_PROG([HELP2MAN], [help2man], [help2man])
AS_IF([test -z "$HELP2MAN"], [missing="$missing help2man"])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([packages are missing. On Debian: apt install$missing])])

dnl Only the tests need check; without it, `make check` fails and says so.
PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

AC_CONFIG_FILES([Makefile packaging/ramjet-client.pc packaging/ramjet-store.pc])
AC_OUTPUT
