# One non-recursive make: each directory's module.am adds to the lists below.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/include \
	$(LMDB_CFLAGS) $(ISAL_CFLAGS) $(JANSSON_CFLAGS) $(ZLIB_CFLAGS) $(LZ4_CFLAGS) $(ZSTD_CFLAGS) \
	$(CRYPTO_CFLAGS) $(CURL_CFLAGS) $(SSL_CFLAGS) $(MHD_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -Wall -Wextra -Wshadow -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wformat=2

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
TESTS =
unit_tests =
CLEANFILES =
EXTRA_DIST = .ci .clang-format .clang-tidy LICENSE README.md biome.json docs examples pyproject.toml scripts

pkginclude_HEADERS = include/ramjet/base.h include/ramjet/store.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = packaging/ramjet-store.pc

include common/module.am
include common/text_formats.am
include storage/module.am
include ha/module.am
include acl/module.am
include remoting/module.am
include namesrv/module.am
include frontends/module.am
include client/module.am
include cli/module.am
include bench/module.am
include tests/module.am
include packaging/module.am

# Directories in EXTRA_DIST are copied whole.
dist-hook:
	find $(distdir) -type d -exec chmod u+w {} +
	find $(distdir) '(' -name __pycache__ -o -name '.*_cache' ')' -prune -exec rm -rf {} +
