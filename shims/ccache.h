/* ccache leaves its direct mode for a header that mentions __TIME__. See ccache.sh. */
